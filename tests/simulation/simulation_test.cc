#include <cstdlib>

#include <absl/strings/str_split.h>

#include "simulation/commits.h"
#include "simulation/world.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

// HEADRACE_SEEDS=FIRST-LAST runs other seeds, and FIRST-FIRST replays one.
class Simulation : public testing::Test {
 protected:
  Simulation() {
    const char* seeds = std::getenv("HEADRACE_SEEDS");
    if (seeds == nullptr) return;
    const std::pair<std::string, std::string> range = absl::StrSplit(seeds, '-');
    first = std::stoull(range.first);
    last = std::stoull(range.second);
  }

  bool HasSeedsForEveryCase() const { return last - first >= 199; }

  uint64_t first = 1;
  uint64_t last = HEADRACE_DEFAULT_SEEDS;
};

TEST_F(Simulation, EveryScheduleDeliversEachRowOnceInOrderWithinTheBudgets) {
  Coverage coverage;
  for (uint64_t seed = first; seed <= last; ++seed) ASSERT_OK(Simulate(seed, coverage)) << "seed " << seed;
  if (!HasSeedsForEveryCase()) return;
  for (uint64_t count :
       {coverage.loans, coverage.spills, coverage.duplicates, coverage.cuts, coverage.runs_with_stuck_sinks,
        coverage.failed_sinks, coverage.refunds, coverage.pauses, coverage.parked_tasks}) {
    EXPECT_GT(count, 0);
  }
}

TEST_F(Simulation, EveryAnswerIsTrueWhereverTheSinkFails) {
  std::map<std::string, uint64_t> seen;
  for (uint64_t seed = first; seed <= last; ++seed) ASSERT_OK(SimulateCommits(seed, seen)) << "seed " << seed;
  if (!HasSeedsForEveryCase()) return;
  for (const std::string call :
       {"Lookup", "Begin", "NewWriter", "Write", "Close", "Commit", "after Commit", "Abort"}) {
    EXPECT_GT(seen[call + " fails"], 0) << call;
    EXPECT_GT(seen[call + " throws"], 0) << call;
  }
  for (const char* event : {"Begin blocks", "Write blocks", "Commit blocks", "merge", "split", "committed",
                            "duplicate", "refused", "failed", "unknown"}) {
    EXPECT_GT(seen[event], 0) << event;
  }
}

}  // namespace
}  // namespace headrace::test
