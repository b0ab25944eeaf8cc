// The one source of chance in a simulation.
#pragma once

#include <cstdint>

namespace headrace::test {

// SplitMix64, scaled without a division. Rolling is most of what a run does.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}
  // `bound` is at most 2^32.
  uint64_t Below(uint64_t bound) {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits >> 32) * bound >> 32;
  }
  bool OneIn(uint64_t count) { return Below(count) == 0; }

 private:
  uint64_t state_;
};

}  // namespace headrace::test
