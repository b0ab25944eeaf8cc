#include <cstdio>
#include <cstdlib>

#include "simulation/world.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

// HEADRACE_SEEDS=FIRST-LAST runs other seeds, and FIRST-FIRST replays one.
TEST(Simulation, EveryScheduleDeliversEachRowOnceInOrderWithinTheBudgets) {
  unsigned long first = 1;
  unsigned long last = HEADRACE_DEFAULT_SEEDS;
  if (const char* seeds = std::getenv("HEADRACE_SEEDS")) {
    char* rest = nullptr;
    first = std::strtoul(seeds, &rest, 10);
    ASSERT_EQ(*rest, '-') << "write HEADRACE_SEEDS as FIRST-LAST";
    last = std::strtoul(rest + 1, nullptr, 10);
  }
  Coverage coverage;
  for (uint64_t seed = first; seed <= last; ++seed) ASSERT_OK(Simulate(seed, coverage)) << "seed " << seed;
  if (last - first < 199) return;
  for (uint64_t count : {coverage.loans, coverage.spills, coverage.duplicates, coverage.cuts,
                         coverage.runs_with_stuck_sinks}) {
    EXPECT_GT(count, 0);
  }
}

}  // namespace
}  // namespace headrace::test
