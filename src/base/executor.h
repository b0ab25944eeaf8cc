// A thread that runs tasks one at a time, at once or after a delay.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>

#include <absl/time/time.h>

#include "base/mutex.h"

namespace headrace {

// Thread-safe. Tasks that are due run in the order in which they were posted. They must not throw.
class Executor {
 public:
  using Task = std::function<void()>;

  // Starts the thread, and throws if it cannot.
  explicit Executor(const std::string& name);
  ~Executor() { Stop(); }

  // After Stop, the task is dropped.
  void Post(Task task, absl::Duration delay = absl::ZeroDuration());

  // Waits for the task that is running, and drops the rest. Not from a task, or from two threads at once.
  void Stop();

 private:
  void Run();

  Mutex mutex_;  // Never held while a task runs or is destroyed.
  CondVar changed_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::multimap<absl::Time, Task> tasks_ ABSL_GUARDED_BY(mutex_);  // By the time when each is due.
  std::thread thread_;
};

}  // namespace headrace
