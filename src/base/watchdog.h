// How a process finds out that it has been frozen: stopped by a signal, suspended, or swapped out.
//
// While it was frozen, its clients gave up on it, and they may since have loaded newer rows through another
// process. So a request that arrived before the process woke must not commit.
//
// One thread for the whole process notes the time eight times a second. It waits for nothing else, so a long
// gap between two of these heartbeats means that no thread was running. The thread starts with the first
// Mark, and ends with the last Watchdog.
#pragma once

#include <memory>
#include <mutex>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace headrace {

// Thread-safe.
class Watchdog {
 public:
  // A moment in the life of the process, such as when a request arrived. It must not outlive its Watchdog.
  struct Moment {
    // Aborted if the process has since been frozen for longer than the lease. Always OK without a watchdog.
    absl::Status CheckNotFrozenSince() const;

    const Watchdog* watchdog = nullptr;
    absl::Time time;
  };

  // A lease of under a second counts as a second, since a busy machine can keep any thread waiting that long.
  explicit Watchdog(absl::Duration lease);

  // The moment that is `age` ago. The first call throws if it cannot start the thread.
  Moment Mark(absl::Duration age = absl::ZeroDuration());

  // By SteadyNow. Only after a Mark.
  absl::Time LastHeartbeatForTesting() const;

 private:
  class Heartbeat;

  const absl::Duration lease_;
  std::once_flag started_;
  std::shared_ptr<Heartbeat> heartbeat_;
};

}  // namespace headrace
