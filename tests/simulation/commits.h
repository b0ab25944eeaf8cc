// Small loads and streams, from several servers, into one sink that fails at every step. One seed decides
// all.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

namespace headrace::test {

// Fails if a load's answer is untrue, if a label commits twice, if a bad load takes another down with it, if
// one client's loads are reordered, or if a load gets no answer. `seen` counts the faults and the outcomes.
absl::Status SimulateCommits(uint64_t seed, std::map<std::string, uint64_t>& seen);

}  // namespace headrace::test
