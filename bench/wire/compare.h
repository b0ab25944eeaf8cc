// Timing contenders in turn, and printing their ratio.
#pragma once

#include "workload.h"

namespace headrace::bench {

struct Contender {
  std::string name;
  std::function<Sample()> run;
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
};

// The first contender is ours. Of the others, the one with the best median counts.
void Compare(const std::string& name, uint64_t bytes, std::vector<Contender> contenders);

}  // namespace headrace::bench
