// The client's budget. No threads, clocks or I/O.
#pragma once

#include <cstddef>

namespace headrace::client {

// Shares the budget fairly among streams, and keeps a quarter of it for head batches. A stream's *head* is
// its lowest unfinished batch. The sink needs the head next, so that quarter always drains, even when later
// batches fill the rest.
class Memory {
 public:
  // A stream's total, or one message's.
  struct Usage {
    size_t bytes = 0;
    size_t head_bytes = 0;  // The part of `bytes` that only a head batch could have had.
  };

  explicit Memory(size_t capacity) : capacity_(capacity) {}

  // The largest charge that is sure to fit once enough has been released.
  size_t max_charge() const { return capacity_ / 4; }

  void AddStream() { ++streams_; }
  void RemoveStream() { --streams_; }

  // Adds `bytes` to both usages, if there is room.
  bool TryCharge(size_t bytes, bool for_head, Usage& stream, Usage& message);
  void Release(Usage message, Usage& stream);

  size_t used() const { return used_; }
  size_t peak() const { return peak_; }

 private:
  size_t capacity_;
  size_t streams_ = 0;
  size_t used_ = 0;
  size_t peak_ = 0;
};

}  // namespace headrace::client
