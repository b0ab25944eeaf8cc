// Takes statements that may wait for a lock off the server's scan threads.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "adbc/connection.h"
#include "base/mutex.h"

namespace headrace::adbc {

// Runs one job at a time, each on a thread of its own. For one thread at a time, and the job.
class Errand {
 public:
  ~Errand() { Cancel(); }

  // Finish must have given the result of the one before.
  void Start(std::function<absl::Status()> job);

  // Blocked() while the job runs, then its result, and after that OK.
  absl::Status Finish(const Waker& waker);

  // Interrupts the job's statements until it has ended, and drops its result.
  void Cancel();

  // Whether a job was interrupted. That may yet hit a later statement, so its connection is not used again.
  bool cancelled() const { return cancelled_; }

  // Names the connection that Cancel interrupts, or with null, none.
  void Watch(Connection* db);

 private:
  std::thread thread_;
  std::atomic<bool> cancelled_ = false;

  Mutex mutex_;  // Guards the rest.
  CondVar ended_;
  std::optional<absl::Status> result_;
  Waker waker_;
  Connection* db_ = nullptr;
};

}  // namespace headrace::adbc
