// What depends on the clock. These tests move it, so they have a program of their own.
#include <set>
#include <thread>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/watchdog.h"
#include "support/await.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

TEST(Backoff, DoublesUpToItsLimitWithJitter) {
  Backoff backoff(absl::Seconds(1), absl::Seconds(4));
  std::set<absl::Duration> pauses;
  for (const int longest : {1, 2, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4}) {
    const absl::Duration pause = backoff.Next();
    EXPECT_GE(pause, absl::Seconds(longest) / 2);
    EXPECT_LE(pause, absl::Seconds(longest));
    pauses.insert(pause);
  }
  EXPECT_GT(pauses.size(), 3);
  backoff.Reset();
  EXPECT_LE(backoff.Next(), absl::Seconds(1));
}

TEST(Clock, AStopEndsASleep) {
  const std::stop_source stop;
  const std::jthread stopper([&] { stop.request_stop(); });
  EXPECT_FALSE(Sleep(absl::InfiniteDuration(), stop.get_token()));
  EXPECT_TRUE(Sleep(absl::ZeroDuration()));
}

TEST(Watchdog, AFreezeFailsOnlyWhatArrivedBeforeItEnded) {
  Watchdog strict(absl::Minutes(1));
  Watchdog lenient(absl::Hours(1));
  const Watchdog::Moment before = strict.Mark();
  const Watchdog::Moment before_with_long_lease = lenient.Mark();
  AdvanceClocksForTesting(absl::Minutes(2));
  EXPECT_ERROR(before.CheckNotFrozenSince(), "frozen for 2m");
  EXPECT_OK(before_with_long_lease.CheckNotFrozenSince());
  EXPECT_OK(strict.Mark().CheckNotFrozenSince());
  // A request that waited in a socket during the freeze.
  EXPECT_ERROR(strict.Mark(absl::Minutes(1)).CheckNotFrozenSince(), "lost its lease");
}

TEST(Watchdog, AShortFreezeDoesNotHideALongOne) {
  Watchdog watchdog(absl::Minutes(1));
  const Watchdog::Moment first = watchdog.Mark();
  AdvanceClocksForTesting(absl::Minutes(2));
  const Watchdog::Moment second = watchdog.Mark();
  AdvanceClocksForTesting(absl::Seconds(5));
  EXPECT_ERROR(first.CheckNotFrozenSince(), "frozen for 2m");
  EXPECT_OK(second.CheckNotFrozenSince());
}

TEST(Watchdog, NeitherALongWaitNorManyShortStopsAreAFreeze) {
  Watchdog watchdog(absl::Minutes(1));
  const Watchdog::Moment arrival = watchdog.Mark();
  for (int step = 0; step < 3; ++step) {
    AdvanceClocksForTesting(absl::Seconds(30));
    AwaitCondition([&, now = SteadyNow()] { return watchdog.LastHeartbeatForTesting() >= now; });
  }
  EXPECT_OK(arrival.CheckNotFrozenSince());
}

}  // namespace
}  // namespace headrace::test
