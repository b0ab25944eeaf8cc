// Which batch indexes have rows, and which never will. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <deque>
#include <set>

#include <absl/status/status.h>

#include "headrace.pb.h"

namespace headrace::client {

// Covers every index of a parallel ordered stream by exactly one batch or one skip range.
class Stamper {
 public:
  static constexpr uint64_t kNoIndex = UINT64_MAX;

  // A batch is begun, gets its first rows (or none), and is ended.
  absl::Status Begin(uint64_t index);
  absl::Status FirstRows(uint64_t index);
  void End(uint64_t index, bool had_rows);

  void RaiseWatermark(uint64_t watermark);

  // No more batches will come: skips every gap that is left. Fails if a batch with rows is still open.
  absl::Status Close();

  // The lowest index that is neither ended nor skipped. It never falls, and nothing below it can get rows.
  uint64_t head() const;

  bool has_skips() const { return !skips_.empty(); }
  // Moves as many skip ranges into `data` as one message holds.
  void TakeSkips(pb::Data& data);

 private:
  void Settle();

  uint64_t watermark_ = 0;
  uint64_t settled_ = 0;                // Every lower index has rows or is skipped.
  std::set<uint64_t> with_rows_;        // From settled_ on.
  std::set<uint64_t> open_with_rows_;   // Also below settled_.
  std::multiset<uint64_t> open_empty_;  // These may still get rows, whatever the watermark says.
  std::deque<std::pair<uint64_t, uint64_t>> skips_;
};

}  // namespace headrace::client
