// Those who wait for a publish: for their label to become visible, or for room to commit.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "lake/store.h"

namespace headrace::lake {

// Thread-safe. Asks the catalog about all of a table's labels at once, so it is of no matter who publishes
// them. Every callback runs on its one thread, and may drop the last reference to the lake.
class Watcher {
 public:
  using Done = std::function<void(absl::StatusOr<Receipt>)>;

  // `publish` is called with a table's id when a label of it is found to wait.
  Watcher(Store& store, std::function<void(int64_t)> publish) : store_(store), publish_(std::move(publish)) {}

  // As Sink::WhenVisible.
  void WhenVisible(const std::string& table, const std::string& label, Done done);

  // Looks at the labels again, and runs the wakers.
  void Wake(std::vector<Waker> wakers = {});

  // Call before the destructor. The callbacks that wait are dropped.
  void Stop();

 private:
  struct Waiter {
    std::string label;
    Done done;
  };
  using Calls = std::vector<std::function<void()>>;

  void Start() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run();
  // Moves the waiters that can be answered to `calls`.
  void Answer(const std::string& table, std::vector<Waiter>& waiters, Calls& calls);

  Store& store_;
  const std::function<void(int64_t)> publish_;
  Mutex mutex_;
  CondVar changed_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  bool look_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, std::vector<Waiter>> arrived_ ABSL_GUARDED_BY(mutex_);  // By table.
  Calls wakers_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
  // Set, on that thread, if one of its callbacks has destroyed this object.
  const std::shared_ptr<bool> destroyed_ = std::make_shared<bool>(false);
};

}  // namespace headrace::lake
