// From messages in any order to ready batches in source order. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "headrace/sink.h"
#include "server/core/ledger.h"
#include "server/core/messages.h"

namespace headrace::server {

// The content of one message.
struct Fragment {
  Stamp stamp;
  bool last = false;
  std::vector<Chunk> chunks;
  uint64_t rows = 0;
  uint64_t bytes = 0;
  Charge charge;
  bool spilled = false;  // Its chunks are elsewhere, and the cursor waits for Restore.
};

struct ReadyBatch {
  Batch batch;  // Without its reservation.
  Charge charge;
};

// A cursor walks the stamps. Only the fragment or the skip range that is at the cursor moves it; what it has
// passed is the prefix, from which ready batches are cut.
class Reassembly {
 public:
  // If not `ordered`, every fragment joins the prefix as it comes.
  Reassembly(bool ordered, size_t batch_bytes) : ordered_(ordered), batch_bytes_(batch_bytes) {}

  // Each fails if the stamps overlap, which no correct client lets happen.
  absl::Status Add(Fragment fragment);
  absl::Status Skip(uint64_t from, uint64_t to);
  // Gives the spilled fragment at the cursor its chunks again.
  absl::Status Restore(std::vector<Chunk> chunks, Charge charge);

  // Whether the fragment with this stamp would move the cursor.
  bool Needs(Stamp stamp) const { return !ordered_ || (stamp == cursor_ && !pending_.contains(stamp)); }
  bool SpilledAtCursor() const { return !pending_.empty() && pending_.begin()->first == cursor_; }

  // Whether Cut would return a batch: the prefix is large, or was flushed.
  bool has_ready() const { return flushed_ > 0 || prefix_bytes_ >= batch_bytes_; }
  std::optional<ReadyBatch> Cut();
  // What is in the prefix now will not wait for more to be coalesced with.
  void Flush() { flushed_ = prefix_.size(); }
  bool has_unflushed() const { return flushed_ < prefix_.size(); }

  void Clear();

  bool ordered() const { return ordered_; }
  Stamp cursor() const { return cursor_; }
  bool prefix_empty() const { return prefix_.empty(); }
  size_t prefix_charge() const { return prefix_charge_; }
  size_t waiting() const { return pending_.size() + skips_.size(); }
  uint64_t rows_cut() const { return rows_cut_; }
  uint64_t bytes_cut() const { return bytes_cut_; }

 private:
  absl::Status Advance();
  void Pass(Fragment fragment);

  const bool ordered_;
  const size_t batch_bytes_;
  Stamp cursor_;
  std::map<Stamp, Fragment> pending_;  // The fragments that the cursor has not passed.
  std::map<uint64_t, uint64_t> skips_;
  std::deque<Fragment> prefix_;
  size_t prefix_bytes_ = 0;
  size_t prefix_charge_ = 0;
  size_t flushed_ = 0;  // How many fragments at the front of the prefix are ready whatever their size.
  uint64_t next_ordinal_ = 0;
  uint64_t rows_cut_ = 0;
  uint64_t bytes_cut_ = 0;
};

}  // namespace headrace::server
