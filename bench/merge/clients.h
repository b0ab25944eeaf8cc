// Clients that send one row a request, and another for each answer. Each has one thread at work and one
// TCP connection, and encodes every request anew.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::bench {

using Clock = std::chrono::steady_clock;

// Of the table events (id BIGINT, customer BIGINT, amount DOUBLE, note VARCHAR).
struct Event {
  int64_t id = 0;
  int64_t customer = 0;
  double amount = 0;
  std::string_view note;
};

// When the clients stop: whichever comes first.
struct Quota {
  Clock::time_point end;
  std::atomic<int64_t> next_id = 0;
  int64_t end_id = 0;
};

// One client's share of a run.
class Meter {
 public:
  struct Request {
    Clock::time_point answered;
    Clock::duration latency;
  };

  explicit Meter(Quota& quota) : quota_(&quota) {}

  // Gives the next row, unless the run is over.
  bool Next(Event& event);
  // The oldest request that had no answer has succeeded.
  void Answered();
  size_t in_flight() const { return sent_.size(); }
  const std::vector<Request>& requests() const { return requests_; }

 private:
  Quota* quota_;
  std::deque<Clock::time_point> sent_;
  std::vector<Request> requests_;
};

// Prints the cause and exits: a run with a failed request has no result.
[[noreturn]] void Die(std::string_view cause);

// Each connects, and returns what sends until the meter says stop.
using Sender = std::function<void(Meter&)>;
// These two keep `depth` requests in flight.
Sender ConnectPostgres(const std::string& address, size_t depth);
Sender ConnectNative(const std::string& address, size_t depth);
// The exception: any number of threads may run this one, and call the blocking Load of its one Client.
Sender ConnectShared(const std::string& address);
Sender ConnectHttp(const std::string& address, bool labelled);
// Its server is a thread of this process.
Sender ConnectBare(const std::string& log_path);

}  // namespace headrace::bench
