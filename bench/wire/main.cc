// bench_wire [NAME...]: compares the transport with its peers. docs/performance.md has the method.
#include <algorithm>
#include <cstdio>
#include <set>

#include "contenders.h"

namespace headrace::bench {
namespace {

constexpr int kRounds = 7;

struct Contender {
  std::string name;
  std::function<Sample()> run;
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
};

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The first contender is ours. Of the others, the one with the best median counts.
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

template <typename Work>
void CompareWith(const std::string& name, const Work& work, const std::string& peer,
                 Sample (*run_peer)(const Work&, int)) {
  std::vector<Contender> contenders = {{"Headrace", [&] { return RunHeadrace(work); }}};
  for (int streams : {1, 2, 4}) {
    contenders.push_back(
        {peer + ", streams: " + std::to_string(streams), [=, &work] { return run_peer(work, streams); }});
  }
  Compare(name, work.bytes, std::move(contenders));
}

void CompareWithBlocking(const std::string& name) {
  const ArrowWork work = ArrowWork::Generate(kSmallRows, 1);
  const auto through_proxy = [&](bool blocking) {
    return [&work, blocking] { return RunHeadrace(work, {absl::Milliseconds(2), blocking}); };
  };
  Compare(name, work.bytes,
          {{"Headrace", through_proxy(false)}, {"Headrace, waiting for each ack", through_proxy(true)}});
}

int Main(const std::set<std::string>& wanted) {
  using Name = const std::string&;
  const std::vector<std::pair<std::string, std::function<void(Name)>>> benchmarks = {
      {"wire_vs_flight_small",
       [](Name name) { CompareWith(name, ArrowWork::Generate(kSmallRows, 3), "Flight", RunFlight); }},
      {"wire_vs_flight_large",
       [](Name name) { CompareWith(name, ArrowWork::Generate(kLargeRows, 3), "Flight", RunFlight); }},
      {"wire_vs_socket",
       [](Name name) { CompareWith(name, OpaqueWork::Generate(1 << 20, 4), "TCP", RunSocket); }},
      {"async_vs_blocking", CompareWithBlocking},
  };
  for (Name name : wanted) {
    Require(std::ranges::count(benchmarks, name, [](const auto& each) { return each.first; }) == 1,
            "there is no benchmark " + name);
  }
  for (const auto& [name, run] : benchmarks) {
    if (wanted.empty() || wanted.contains(name)) run(name);
  }
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main(int argc, char** argv) { return headrace::bench::Main({argv + 1, argv + argc}); }
