// From the chunks of one transaction to the driver's bulk statements.
#pragma once

#include <cstdint>
#include <vector>

#include "adbc/load_plan.h"
#include "headrace/columnar.h"
#include "headrace/sink.h"

namespace headrace::adbc {

// Gathers converted rows within the context's budget, and inserts them in order. For one thread at a time.
class RowSender {
 public:
  // The references must outlive it.
  RowSender(Connection& db, const InsertContext& context, const ChunkDecoder& decoder, LoadPlan plan)
      : db_(db), context_(context), decoder_(decoder), plan_(std::move(plan)) {}

  // Takes the chunks, and runs no statement. Returns false if they cannot be kept unconverted; the caller
  // must then call Pass.
  bool Hold(std::vector<Chunk>& chunks);
  // Converts the held chunks, and inserts them if a statement is full or the budget has run out.
  absl::Status Pass();

  // Omits these rows. Call it before any rows have passed, and in rising order of `first_row`.
  void LeaveOut(uint64_t first_row, uint64_t rows) {
    left_out_.insert(left_out_.end(), {first_row, first_row + rows});
  }

  // Inserts all that is left.
  absl::Status Finish();

  // How many rows have been converted or left out.
  uint64_t rows_passed() const { return rows_passed_; }

 private:
  bool Reserve(size_t bytes);
  absl::Status ConvertHeld();
  absl::Status Add(const arrow::RecordBatch& batch, int64_t offset, int64_t count);
  absl::Status Send();

  Connection& db_;
  const InsertContext& context_;
  const ChunkDecoder& decoder_;
  LoadPlan plan_;

  std::vector<Chunk> held_;
  size_t held_bytes_ = 0;
  std::vector<Reservation> reservations_;
  arrow::RecordBatchVector pieces_;  // Converted, for the next statement.
  int64_t piece_bytes_ = 0;
  uint64_t pending_rows_ = 0;
  uint64_t rows_passed_ = 0;
  std::vector<uint64_t> left_out_;  // The first row and the end of each load that is left out.
};

}  // namespace headrace::adbc
