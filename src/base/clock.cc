#include "base/clock.h"

#include <atomic>
#include <cstdint>
#include <ctime>

#include "base/mutex.h"

namespace headrace {
namespace {

std::atomic<int64_t> advanced_nanoseconds = 0;

absl::Time ReadClock(clockid_t clock) {
  timespec now = {};
  clock_gettime(clock, &now);
  return absl::TimeFromTimespec(now) +
         absl::Nanoseconds(advanced_nanoseconds.load(std::memory_order_relaxed));
}

}  // namespace

absl::Time WallNow() { return ReadClock(CLOCK_REALTIME); }

absl::Time SteadyNow() { return ReadClock(CLOCK_BOOTTIME); }

bool Sleep(absl::Duration time, const std::stop_token& stop) {
  Mutex mutex;
  CondVar stopped;
  const std::stop_callback wake(stop, [&] {
    const MutexLock lock(mutex);
    stopped.NotifyOne();
  });
  const MutexLock lock(mutex);
  return !stopped.WaitFor(mutex, time, [&] { return stop.stop_requested(); });
}

void AdvanceClocksForTesting(absl::Duration time) { advanced_nanoseconds += absl::ToInt64Nanoseconds(time); }

}  // namespace headrace
