// Fuzz targets. Each test program runs those that it links on seeded mutations of their samples, and
// `./dev fuzz` runs them under libFuzzer. To add one, list its file in tests/fuzz/CMakeLists.txt.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::test {

struct FuzzTarget {
  std::string name;
  // Must survive any input.
  void (*run)(std::string_view input);
  // Valid inputs to start from.
  std::vector<std::string> (*samples)();
  int mutations = 5000;  // How many the test program tries.
};

inline std::vector<FuzzTarget>& FuzzTargets() {
  static std::vector<FuzzTarget> targets;
  return targets;
}

// For a constant at namespace scope.
struct RegisterFuzzTarget {
  RegisterFuzzTarget(const char* name, void (*run)(std::string_view), std::vector<std::string> (*samples)(),
                     int mutations = 5000) noexcept {
    FuzzTargets().push_back({name, run, samples, mutations});
  }
};

// Aborts, which is what a fuzzer notices.
inline void Require(bool holds, std::string_view promise) {
  if (holds) return;
  std::fprintf(stderr, "a fuzz target found this untrue: %s\n", std::string(promise).c_str());
  std::abort();
}

}  // namespace headrace::test
