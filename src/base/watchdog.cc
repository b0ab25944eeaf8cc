#include "base/watchdog.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/thread.h"

namespace headrace {
namespace {

constexpr absl::Duration kShortestFreeze = absl::Seconds(1);

}  // namespace

class Watchdog::Heartbeat {
 public:
  static std::shared_ptr<Heartbeat> OfThisProcess() {
    struct Shared {
      Mutex mutex;
      std::weak_ptr<Heartbeat> heartbeat;
      pid_t process = 0;
    };
    static Shared& shared = *new Shared;
    const MutexLock lock(shared.mutex);
    // The child of a fork has its parent's object, but not the thread.
    const bool is_ours = std::exchange(shared.process, getpid()) == getpid();
    std::shared_ptr<Heartbeat> heartbeat = is_ours ? shared.heartbeat.lock() : nullptr;
    if (heartbeat == nullptr) shared.heartbeat = heartbeat = std::make_shared<Heartbeat>();
    return heartbeat;
  }

  // Notes the time, and returns it. Every caller beats, so whichever thread wakes first finds the freeze.
  absl::Time Beat() {
    const MutexLock lock(mutex_);
    const absl::Time now = SteadyNow();
    if (const absl::Duration gap = now - std::exchange(last_beat_, now); gap > kShortestFreeze) {
      std::erase_if(freezes_, [&](const Freeze& earlier) { return earlier.length <= gap; });
      freezes_.push_back({now, gap});
    }
    return now;
  }

  // Zero if there was none.
  absl::Duration LongestFreezeSince(absl::Time time) {
    Beat();
    const MutexLock lock(mutex_);
    const auto longest = std::ranges::upper_bound(freezes_, time, {}, &Freeze::end);
    return longest == freezes_.end() ? absl::ZeroDuration() : longest->length;
  }

  absl::Time last_beat() {
    const MutexLock lock(mutex_);
    return last_beat_;
  }

 private:
  struct Freeze {
    absl::Time end;
    absl::Duration length;
  };

  Mutex mutex_;
  absl::Time last_beat_ ABSL_GUARDED_BY(mutex_) = SteadyNow();
  std::vector<Freeze> freezes_ ABSL_GUARDED_BY(mutex_);  // Oldest first. Each is longer than all after it.
  std::jthread timer_ = StartTimer("hr-watchdog", kShortestFreeze / 8, [this] { Beat(); });
};

Watchdog::Watchdog(absl::Duration lease) : lease_(std::max(lease, kShortestFreeze)) {}

Watchdog::Moment Watchdog::Mark(absl::Duration age) {
  std::call_once(started_, [this] { heartbeat_ = Heartbeat::OfThisProcess(); });
  return {this, heartbeat_->Beat() - age};
}

absl::Time Watchdog::LastHeartbeatForTesting() const { return heartbeat_->last_beat(); }

absl::Status Watchdog::Moment::CheckNotFrozenSince() const {
  if (watchdog == nullptr) return absl::OkStatus();
  const absl::Duration frozen_for = watchdog->heartbeat_->LongestFreezeSince(time);
  if (frozen_for <= watchdog->lease_) return absl::OkStatus();
  return absl::AbortedError("this process lost its lease, having been frozen for " +
                            absl::FormatDuration(absl::Ceil(frozen_for, absl::Milliseconds(100))) +
                            "; nothing was committed");
}

}  // namespace headrace
