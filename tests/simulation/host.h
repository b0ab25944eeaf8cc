// The program that uses a simulated client: a random source, and the producers that read it.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "client/sender.h"
#include "simulation/dice.h"

namespace headrace::test {

// Each chunk is one row, and starts with its number in source order. The host only tries a blocked call again
// after its waker has fired, so a lost wake-up shows as a stream that does not finish.
class Host {
 public:
  // `held` counts the bytes of the chunks that the client has not let go of.
  Host(uint64_t id, client::SharedState& shared, Dice& dice, size_t& held);

  // Makes one call, perhaps.
  void Step();

  client::Sender& sender() { return *sender_; }
  Order order() const { return order_; }
  uint64_t chunks() const { return chunks_; }
  bool ended() const { return committed_ || !failure_.ok(); }
  const absl::Status& failure() const { return failure_; }

 private:
  struct SourceBatch {
    uint64_t index = 0;
    uint64_t next_chunk = 0;
    uint64_t end_chunk = 0;
  };

  struct Thread {
    client::Sender::Producer producer;
    std::optional<SourceBatch> batch;
    int asleep_for = 0;
    bool blocked = false;
  };

  absl::Status Call();
  absl::Status Step(Thread& thread);
  uint64_t Watermark() const;

  Dice& dice_;
  size_t& held_;
  const Order order_;
  const bool raises_watermark_;
  std::unique_ptr<client::Sender> sender_;
  std::deque<SourceBatch> unread_;
  std::set<uint64_t> unended_;
  uint64_t chunks_ = 0;
  std::deque<Thread> threads_;
  bool opened_ = false;
  bool blocked_ = false;
  bool committed_ = false;
  absl::Status failure_;
};

}  // namespace headrace::test
