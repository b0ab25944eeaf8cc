#include "base/executor.h"

#include <utility>

#include "base/clock.h"
#include "base/thread.h"

namespace headrace {

Executor::Executor(const std::string& name) : thread_(StartThread(name, [this] { Run(); })) {}

void Executor::Post(Task task, absl::Duration delay) {
  const MutexLock lock(mutex_);
  if (stopped_) return;
  const auto added = tasks_.emplace(SteadyNow() + delay, std::move(task));
  if (added == tasks_.begin()) changed_.NotifyOne();
}

void Executor::Stop() {
  std::multimap<absl::Time, Task> dropped;
  {
    const MutexLock lock(mutex_);
    stopped_ = true;
    dropped.swap(tasks_);
  }
  changed_.NotifyOne();
  if (thread_.joinable()) thread_.join();
}

void Executor::Run() {
  MutexLock lock(mutex_);
  while (!stopped_) {
    const absl::Time due = tasks_.empty() ? absl::InfiniteFuture() : tasks_.begin()->first;
    if (const absl::Duration wait = due - SteadyNow(); wait > absl::ZeroDuration()) {
      changed_.WaitFor(mutex_, wait);
      continue;
    }
    auto task = tasks_.extract(tasks_.begin());
    lock.Unlock();
    task.mapped()();
    task = {};
    lock.Lock();
  }
}

}  // namespace headrace
