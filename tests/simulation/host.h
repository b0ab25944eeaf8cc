// The program that uses a simulated client: a random source, and the producers that read it.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "client/sender.h"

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

// Each chunk is one row, and starts with its number in source order. The host only tries a blocked call again
// after its waker has fired, so a lost wake-up shows as a stream that does not finish.
class Host {
 public:
  // `held` counts the bytes of the chunks that the client has not let go of.
  Host(uint64_t id, client::Commons& commons, Dice& dice, size_t& held);

  // Makes one call, perhaps.
  absl::Status Step();

  client::Sender& sender() { return *sender_; }
  Order order() const { return order_; }
  uint64_t chunks() const { return chunks_; }
  bool committed() const { return committed_; }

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
};

}  // namespace headrace::test
