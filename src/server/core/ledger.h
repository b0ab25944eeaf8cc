// The server's budget. No threads, clocks or I/O.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <absl/status/statusor.h>

#include "headrace/server.h"

namespace headrace::server {

// What some received bytes hold of the budget.
struct Charge {
  size_t credit = 0;
  bool slot = false;
};

// How ServerOptions::memory_bytes is divided.
struct MemoryPlan {
  static absl::StatusOr<MemoryPlan> Make(const ServerOptions& options, double sink_share);

  size_t sink_bytes = 0;
  size_t credit_bytes = 0;
  size_t small_load_bytes = 0;   // The part of the credit that streams cannot take.
  size_t max_message_bytes = 0;  // Also the size of one slot of the reserve.
  int slots = 0;
  uint64_t spill_bytes = 0;
};

// Counts credit, the slots of the reserve and spill, over all streams and small loads. Credit counts from the
// moment that it is promised, because only its stream can give it back.
class Ledger {
 public:
  explicit Ledger(const MemoryPlan& plan) : plan_(plan) {}

  const MemoryPlan& plan() const { return plan_; }

  void AddStream() { ++streams_; }
  void RemoveStream() { --streams_; }

  // The most credit for one stream. One share is left over, so that a newcomer need not wait for the others.
  size_t share() const { return (plan_.credit_bytes - plan_.small_load_bytes) / (streams_ + 1); }
  size_t free_credit() const {
    return plan_.credit_bytes - credit_ - std::max(small_loads_, plan_.small_load_bytes);
  }
  bool has_free_slot() const { return slots_ < plan_.slots; }
  uint64_t free_spill() const { return plan_.spill_bytes - spill_; }

  // The caller has checked that there is room.
  void Take(Charge charge);
  void Return(Charge charge);
  void TakeSpill(uint64_t bytes) { spill_ += bytes; }
  void ReturnSpill(uint64_t bytes);

  // The most for all small loads together: their own part or, while there are few streams, a stream's share.
  size_t small_load_share() const {
    return std::max(plan_.small_load_bytes, plan_.credit_bytes / (streams_ + 2));
  }
  // Returns false if there is no room.
  bool TryTakeForSmallLoad(size_t charge);
  void ReturnForSmallLoad(size_t charge);
  size_t small_loads_used() const { return small_loads_; }

  size_t used() const { return credit_ + small_loads_ + slots_ * plan_.max_message_bytes; }
  size_t peak() const { return peak_; }
  uint64_t spill_used() const { return spill_; }

  // Counts the times that something was returned, so that a caller can tell when to retry.
  uint64_t returns() const { return returns_; }

 private:
  const MemoryPlan plan_;
  size_t streams_ = 0;
  size_t credit_ = 0;  // Of streams.
  size_t small_loads_ = 0;
  int slots_ = 0;
  uint64_t spill_ = 0;
  size_t peak_ = 0;
  uint64_t returns_ = 0;
};

}  // namespace headrace::server
