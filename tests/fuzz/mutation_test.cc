#include <algorithm>
#include <cstring>
#include <random>

#include <gtest/gtest.h>

#include "fuzz/fuzz.h"

namespace headrace::test {
namespace {

void Mutate(std::string& input, const std::string& other, std::mt19937_64& random) {
  constexpr uint32_t kEdges[] = {0, 1, 0x7f, 0xff, 0xffff, 0x7fffffff, 0x80000000, 0xffffffff};
  const size_t at = random() % (input.size() + 1);
  const size_t from = random() % (other.size() + 1);
  switch (random() % 8) {
    case 0:
      input.erase(at, 1 + random() % 16);
      break;
    case 1:
      input.insert(at, other.substr(from, random() % 64));
      break;
    case 2:
      if (random() % 4 == 0) input.resize(at);
      break;
    case 3:
      std::memcpy(input.data() + at / 4 * 4, &kEdges[random() % std::size(kEdges)],
                  std::min<size_t>(4, input.size() - at / 4 * 4));
      break;
    case 4:
      if (at < input.size()) input[at] = other[from];
      break;
    default:
      if (at < input.size()) input[at] = static_cast<char>(input[at] ^ (1 << random() % 8));
  }
}

TEST(Fuzz, EveryTargetKeepsItsPromisesOnMutatedSamples) {
  ASSERT_FALSE(FuzzTargets().empty());
  for (const FuzzTarget& target : FuzzTargets()) {
    const std::vector<std::string> samples = target.samples();
    ASSERT_FALSE(samples.empty()) << target.name;
    for (const std::string& sample : samples) target.run(sample);
    std::mt19937_64 random(samples.size());
    for (int i = 0; i < target.mutations; ++i) {
      std::string input = samples[random() % samples.size()];
      for (uint64_t changes = 1 + random() % 4; changes > 0; --changes) {
        Mutate(input, samples[random() % samples.size()], random);
      }
      target.run(input);
    }
  }
}

}  // namespace
}  // namespace headrace::test
