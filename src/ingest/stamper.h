// Gives each message of a stream its place in source order, and holds producers to the rules of their Order.
// No threads, clocks or I/O.
//
// In a stream of Order::kParallel, the host numbers the batches and may leave gaps. The server can pass an
// index only if it gets either that batch or a *skip range* that covers it. The Stamper makes skip ranges of
// the indexes that the host's watermark has passed without rows, so that every index is covered exactly once.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <vector>

#include <absl/status/status.h>

#include "headrace/load.h"

namespace headrace::ingest {

struct Stamp {
  auto operator<=>(const Stamp&) const = default;

  uint64_t batch = 0;
  uint64_t sequence = 0;  // Of the message within its batch.
};

// Batch indexes that will never have rows.
struct SkipRange {
  uint64_t from = 0;
  uint64_t to = 0;  // Not included.
};

// An error from any call must fail the stream.
class Stamper {
 public:
  static constexpr uint64_t kNoIndex = UINT64_MAX;

  // Where one producer stands.
  struct Cursor {
    std::optional<uint64_t> batch;  // The batch that the producer has open.
    bool has_rows = false;
    uint64_t next_sequence = 0;
  };

  explicit Stamper(Order order) : order_(order) {}

  absl::Status CheckCanAddProducer(size_t producers) const;
  absl::Status CheckCanDrop(const Cursor& cursor) const;
  // For the calls that only a stream of Order::kParallel has.
  absl::Status CheckIsParallel(const char* call) const;
  absl::Status CheckCanAppend(const Cursor& cursor) const;

  // A batch is begun, gets rows (or none), and is ended. One with rows needs a last message before it ends.
  absl::Status BeginBatch(Cursor& cursor, uint64_t index);
  absl::Status NoteRows(Cursor& cursor);
  void EndBatch(Cursor& cursor);

  // The stamp of the producer's next message. TakeStamp also uses it up.
  Stamp NextStamp(const Cursor& cursor) const;
  Stamp TakeStamp(Cursor& cursor);

  void RaiseWatermark(uint64_t watermark);

  // No more batches will come: skips every gap that is left. Fails if a batch with rows is still open.
  absl::Status Close();

  // Every lower index is ended or skipped. It never falls.
  uint64_t watermark() const;
  // The batch that all others wait for. kNoIndex unless the order is kParallel, since then none waits.
  uint64_t head() const { return order_ == Order::kParallel ? watermark() : kNoIndex; }
  bool IsHead(const Cursor& cursor) const { return order_ != Order::kParallel || cursor.batch == head(); }

  bool has_skips() const { return !skips_.empty(); }
  std::vector<SkipRange> TakeSkips(size_t max_count);

 private:
  // Moves `covered_` as far as it can go, and makes skip ranges on the way.
  void CoverGaps();

  const Order order_;
  uint64_t host_watermark_ = 0;
  uint64_t covered_ = 0;               // Every lower index has rows or is skipped.
  std::set<uint64_t> with_rows_;       // The batches that have rows, from covered_ on.
  std::set<uint64_t> open_with_rows_;  // The open batches that have rows, even below covered_.
  // Open batches without rows. They may still get some, so no skip passes them, whatever the host's watermark
  // says.
  std::multiset<uint64_t> open_empty_;
  std::deque<SkipRange> skips_;
};

// Errors of a stream that both of its implementations give.
absl::Status StreamIsFinished();
absl::Status AppendIsUnderWay();
absl::Status CommittedOrPrepared();
// `cause` as the error of a failed stream: never OK, Blocked() or an unknown outcome.
absl::Status FailureFrom(const absl::Status& cause);
// For Stream::waiting_for.
std::string DescribeMissingHead(uint64_t head);

}  // namespace headrace::ingest
