// Drives one server with waiting clients and prints what it measured as JSON. bench/merge.py runs it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <absl/strings/numbers.h>

#include "clients.h"

namespace headrace::bench {

bool Meter::Next(Event& event) {
  constexpr std::string_view kNotes[] = {"paid by card", "gift wrapped", "left at the door", "repeat order"};
  const Clock::time_point now = Clock::now();
  const int64_t id = quota_->next_id++;
  const uint64_t hash = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15 >> 24;
  event = {id, static_cast<int64_t>(hash % 1'000'000), static_cast<double>(hash % 100'003) / 100,
           kNotes[hash % 4]};
  if (now >= quota_->end || id >= quota_->end_id) return false;
  sent_.push_back(now);
  return true;
}

void Meter::Answered() {
  const Clock::time_point now = Clock::now();
  requests_.push_back({now, now - sent_.front()});
  sent_.pop_front();
}

void Die(std::string_view cause) {
  std::fprintf(stderr, "bench_merge: %s\n", std::string(cause).c_str());
  std::_Exit(1);
}

namespace {

Sender Connect(std::string_view kind, const std::string& address) {
  constexpr size_t kPipelineDepth = 256;
  if (kind == "postgres") return ConnectPostgres(address, 1);
  if (kind == "postgres_pipelined") return ConnectPostgres(address, kPipelineDepth);
  if (kind == "native") return ConnectNative(address, 1);
  if (kind == "pipelined") return ConnectNative(address, kPipelineDepth);
  if (kind == "shared") return ConnectShared(address);
  if (kind == "http" || kind == "labelled") return ConnectHttp(address, kind == "labelled");
  if (kind == "bare") return ConnectBare(address);
  Die("the kind is postgres, postgres_pipelined, native, pipelined, shared, http, labelled or bare");
}

double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void PrintResult(std::vector<Meter::Request> requests) {
  // The first tenth warms up.
  const size_t count = requests.size();
  if (count < 60) Die("too few requests were answered");
  std::ranges::sort(requests, {}, &Meter::Request::answered);
  const size_t first = count / 10;
  const double seconds = Seconds(requests.back().answered - requests[first].answered);
  std::printf(R"({"requests": %zu, "rate": %.1f, )", count, static_cast<double>(count - 1 - first) / seconds);
  requests.erase(requests.begin(), requests.begin() + std::ssize(requests) / 10);
  std::ranges::sort(requests, {}, &Meter::Request::latency);
  const auto milliseconds = [&](size_t percent) {
    return 1000 * Seconds(requests[requests.size() * percent / 100].latency);
  };
  std::printf("\"p50_ms\": %.3f, \"p99_ms\": %.3f}\n", milliseconds(50), milliseconds(99));
}

int Main(const std::vector<std::string>& arguments) {
  int clients = 0;
  int milliseconds = 0;
  int64_t first_id = 0;
  int64_t requests = 0;
  if (arguments.size() != 6 || !absl::SimpleAtoi(arguments[2], &clients) ||
      !absl::SimpleAtoi(arguments[3], &milliseconds) || !absl::SimpleAtoi(arguments[4], &first_id) ||
      !absl::SimpleAtoi(arguments[5], &requests) || clients < 1) {
    Die("usage: bench_merge KIND HOST:PORT CLIENTS MAX_MILLISECONDS FIRST_ID MAX_REQUESTS");
  }
  std::vector<Sender> senders(clients);
  for (int i = 0; i < clients; ++i) {
    senders[i] = i > 0 && arguments[0] == "shared" ? senders[0] : Connect(arguments[0], arguments[1]);
  }
  Quota quota{Clock::now() + std::chrono::milliseconds(milliseconds), first_id, first_id + requests};
  std::vector<Meter> meters(clients, Meter(quota));
  {
    std::vector<std::jthread> threads(clients);
    for (int i = 0; i < clients; ++i) threads[i] = std::jthread(senders[i], std::ref(meters[i]));
  }
  std::vector<Meter::Request> all;
  for (const Meter& meter : meters) all.insert(all.end(), meter.requests().begin(), meter.requests().end());
  PrintResult(std::move(all));
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main(int count, char** words) { return headrace::bench::Main({words + 1, words + count}); }
