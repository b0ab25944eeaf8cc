#include "compare.h"

#include <algorithm>
#include <cstdio>

namespace headrace::bench {
namespace {

constexpr int kRounds = 7;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

void Compare(const std::string& name, uint64_t bytes, std::vector<Contender> contenders) {
  for (Contender& contender : contenders) contender.run();  // To warm up.
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      const Sample sample = contender.run();
      contender.seconds.push_back(sample.seconds);
      contender.cpu_seconds.push_back(sample.cpu_seconds);
    }
  }
  const double gigabytes = static_cast<double>(bytes) / 1e9;
  for (const Contender& contender : contenders) {
    std::printf("  %-34s %5.2f GB/s  %5.2f CPU s/GB\n", contender.name.c_str(),
                gigabytes / Median(contender.seconds), Median(contender.cpu_seconds) / gigabytes);
  }
  const Contender& peer =
      *std::ranges::min_element(contenders.begin() + 1, contenders.end(), {},
                                [](const Contender& each) { return Median(each.seconds); });
  std::vector<double> ratios(kRounds);
  std::ranges::transform(peer.seconds, contenders.front().seconds, ratios.begin(), std::divides());
  std::printf("ratio %s %.2f\n", name.c_str(), Median(ratios));
  std::fflush(stdout);
}

}  // namespace headrace::bench
