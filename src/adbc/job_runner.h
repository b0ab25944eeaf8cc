// Takes statements that may wait for a lock off the server's scan threads.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "adbc/connection.h"
#include "base/mutex.h"

namespace headrace::adbc {

// Runs one job at a time, each on a new thread. It is idle, running a job, or holding the job's result until
// Finish takes it. One thread at a time may call Start, Finish and Cancel. The job may call Watch and
// cancelled.
class JobRunner {
 public:
  ~JobRunner() { Cancel(); }

  // The runner must be idle: Finish has returned the result of the previous job.
  void Start(std::function<absl::Status()> job);

  // Blocked() while the job runs, then its result, and after that OK.
  absl::Status Finish(const Waker& waker);

  // Interrupts the job's statements until it has ended, and drops its result.
  void Cancel();

  // Whether a job was interrupted. The interrupt may still hit a later statement, so the connection must not
  // be used again.
  bool cancelled() const { return cancelled_; }

  // Names the connection that Cancel interrupts, or with null, none.
  void Watch(Connection* db);

 private:
  std::thread thread_;
  std::atomic<bool> cancelled_ = false;

  Mutex mutex_;
  CondVar ended_;
  std::optional<absl::Status> result_ ABSL_GUARDED_BY(mutex_);
  Waker waker_ ABSL_GUARDED_BY(mutex_);
  Connection* db_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace headrace::adbc
