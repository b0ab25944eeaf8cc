// A client and a server made of the real state machines, with everything between them decided by one seed.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

namespace headrace::test {

// What happened in some runs, to show that they reach the hard cases.
struct Coverage {
  uint64_t loans = 0;
  uint64_t spills = 0;
  uint64_t duplicates = 0;
  uint64_t cuts = 0;
  uint64_t runs_with_stuck_sinks = 0;
  uint64_t failed_sinks = 0;
  uint64_t refunds = 0;
  uint64_t pauses = 0;
  uint64_t parked_tasks = 0;
};

// Runs a few streams to their end through delays, cuts, slow, stuck and failing sinks, engines that park
// their tasks, and tiny budgets.
// Fails if a row is lost, doubled or reordered, if either side holds more than its budget, or if a stream
// does not finish. Also if a small load finds no room in its own part of the memory, or if streams keep
// unspent credit while their hosts pause.
absl::Status Simulate(uint64_t seed, Coverage& coverage);

}  // namespace headrace::test
