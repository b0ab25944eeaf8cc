// bench_wire [NAME...]: compares the transport with its peers. docs/performance.md has the method.
#include <algorithm>
#include <set>

#include "compare.h"
#include "contenders.h"

namespace headrace::bench {
namespace {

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
      {"wire_vs_checked_socket",
       [](Name name) {
         CompareWith(name, OpaqueWork::Generate(1 << 20, 4), "TCP with checksums", RunCheckedSocket);
       }},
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
