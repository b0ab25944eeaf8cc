// The rows of one load, as DuckDB's scan tasks claim them.
#pragma once

#include <atomic>
#include <deque>
#include <duckdb/function/table/arrow.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <memory>
#include <mutex>
#include <optional>

#include "database.h"
#include "headrace/columnar.h"
#include "headrace/pull.h"
#include "parked_tasks.h"

namespace headrace::duck {

// Some rows of a chunk, not yet decoded.
struct Piece {
  Chunk chunk;
  uint64_t offset = 0;
  uint64_t rows = 0;
  uint64_t rows_before = 0;            // In the load.
  std::shared_ptr<const void> charge;  // Counts the chunk as ClaimedMemory.
};

// The chunks that a server's loads have popped, and DuckDB has not yet inserted. Thread-safe.
struct ClaimedMemory {
  const size_t limit;  // Past it, tasks claim a batch at a time.
  std::atomic<size_t> used = 0;
};

// What one task inserts at a time. DuckDB places it by its index.
struct Claim {
  duckdb::idx_t index = 0;
  std::deque<Piece> pieces;
};

// Thread-safe. The connection that inserts the load has this as its state, where headrace_scan finds it.
//
// DuckDB stores a batch of less than a row group only to read it back and merge it with its neighbours. So
// ready batches are gathered here, and a task claims a whole row group of them, unless that takes too much
// memory.
class IncomingRows final : public duckdb::ClientContextState {
 public:
  static constexpr char kKey[] = "headrace_incoming";

  // `memory` must outlive the load's transaction.
  IncomingRows(duckdb::ClientContext& context, std::shared_ptr<Incoming> load, ChunkDecoder decoder,
               const TableColumns& table, ClaimedMemory& memory);

  // The table's columns that the load fills, in their travel types.
  duckdb::ArrowTableSchema& columns() { return columns_; }
  bool is_ordered() const { return load_->context().spec.order != Order::kUnordered; }
  ParkedTasks& parked() { return parked_; }

  // Leaves `claim` without pieces at the end of the load. May return Blocked().
  absl::Status TryClaim(Claim& claim, const Waker& waker);

  // Takes the first rows of the claim, validated and cast. A failure ends the load, and is thrown.
  void TakeRows(Claim& claim, ArrowArray& rows);

  // The rows and bytes that have come so far.
  Receipt totals();

 private:
  std::shared_ptr<arrow::RecordBatch> CastFirstRows(const Piece& piece) const;

  const std::shared_ptr<Incoming> load_;
  const ChunkDecoder decoder_;
  const TableCast cast_;
  ClaimedMemory& memory_;
  const size_t max_claim_bytes_;  // Leaves room for a claim on each thread, and one that is being gathered.
  duckdb::ArrowTableSchema columns_;
  std::vector<duckdb::LogicalType> stored_types_;  // Of those columns, in the table.
  ParkedTasks parked_;

  std::mutex mutex_;  // Guards the rest.
  std::deque<Piece> gathered_;
  uint64_t gathered_rows_ = 0;
  size_t gathered_bytes_ = 0;
  duckdb::idx_t next_index_ = 0;
  Receipt totals_;
};

// How DuckDB reads Arrow data of this schema.
void ReadTypes(duckdb::ClientContext& context, const arrow::Schema& schema, duckdb::ArrowTableSchema& types);

}  // namespace headrace::duck
