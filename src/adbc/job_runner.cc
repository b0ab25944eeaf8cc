#include "adbc/job_runner.h"

#include <utility>

#include "base/status.h"
#include "base/thread.h"

namespace headrace::adbc {

void JobRunner::Start(std::function<absl::Status()> job) {
  thread_ = StartThread("hr-adbc", [this, job = std::move(job)]() mutable {
    absl::Status result = CatchExceptions("the ADBC sink", std::exchange(job, nullptr));
    MutexLock lock(mutex_);
    result_ = std::move(result);
    const Waker waker = std::exchange(waker_, nullptr);
    lock.Unlock();
    ended_.NotifyAll();
    if (waker) waker();
  });
}

absl::Status JobRunner::Finish(const Waker& waker) {
  if (!thread_.joinable()) return absl::OkStatus();
  MutexLock lock(mutex_);
  if (!result_) {
    waker_ = waker;
    return Blocked();
  }
  absl::Status result = *std::move(result_);
  result_.reset();
  lock.Unlock();
  thread_.join();
  return result;
}

void JobRunner::Cancel() {
  MutexLock lock(mutex_);
  // Repeat the cancel, because the database ignores one that comes between two statements.
  while (thread_.joinable() && !result_) {
    cancelled_ = true;
    if (db_ != nullptr) db_->Cancel();
    ended_.WaitFor(mutex_, absl::Milliseconds(50));
  }
  lock.Unlock();
  Finish(nullptr).IgnoreError();
}

void JobRunner::Watch(Connection* db) {
  const MutexLock lock(mutex_);
  db_ = db;
}

}  // namespace headrace::adbc
