// Calls back those who wait for a publish: for their label to become visible, or for room to commit.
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

// Thread-safe. It asks the catalog about all of a table's labels at once, so it does not matter which process
// publishes them.
//
// Callers put their requests in `arrived_` and `wakers_`, under `mutex_`. One thread, started on first use,
// takes them from there and keeps the unanswered ones to itself. It sleeps until the next WhenVisible or
// Wake; it does not poll. It runs every callback without the lock, and a callback may drop the last reference
// to the lake, which destroys this object.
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
  bool needs_check_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, std::vector<Waiter>> arrived_ ABSL_GUARDED_BY(mutex_);  // By table.
  Calls wakers_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
  // Set, on that thread, if one of its callbacks has destroyed this object.
  const std::shared_ptr<bool> destroyed_ = std::make_shared<bool>(false);
};

}  // namespace headrace::lake
