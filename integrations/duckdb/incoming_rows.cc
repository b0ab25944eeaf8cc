#include "incoming_rows.h"

#include <duckdb/main/database.hpp>
#include <duckdb/storage/storage_info.hpp>

#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "errors.h"
#include "types.h"
#include "versions.h"

namespace headrace::duck {
namespace {

size_t BytesHeldBy(const Piece& piece) { return sizeof piece + piece.chunk.size(); }

std::shared_ptr<const void> Charge(ClaimedMemory& memory, size_t bytes) {
  memory.used += bytes;
  return {&memory, [bytes](ClaimedMemory* from) { from->used -= bytes; }};
}

// Removes the first rows of the first piece.
void DropRows(std::deque<Piece>& pieces, uint64_t rows) {
  Piece& first = pieces.front();
  first.offset += rows;
  first.rows_before += rows;
  first.rows -= rows;
  if (first.rows == 0) pieces.pop_front();
}

}  // namespace

void ReadTypes(duckdb::ClientContext& context, const arrow::Schema& schema, duckdb::ArrowTableSchema& types) {
  duckdb::ArrowSchemaWrapper exported;
  Check(arrow::ExportSchema(schema, &exported.arrow_schema));
  ReadArrowTypes(context, exported.arrow_schema, types);
}

IncomingRows::IncomingRows(duckdb::ClientContext& context, std::shared_ptr<Incoming> load,
                           ChunkDecoder decoder, const TableColumns& table, ClaimedMemory& memory)
    : load_(std::move(load)),
      decoder_(std::move(decoder)),
      cast_(Unwrap(TableCast::Make(*decoder_.schema(), *SchemaOf(table),
                                   load_->context().spec.on_new_column == OnNewColumn::kIgnore))),
      memory_(memory),
      max_claim_bytes_(memory.limit / (context.db->NumberOfThreads() + 1)),
      parked_(context.interrupted) {
  ReadTypes(context, *cast_.schema(), columns_);
  for (const duckdb::ColumnDefinition& column : table) {
    if (cast_.schema()->GetFieldIndex(column.Name()) < 0) continue;
    CheckTravels(column.Name(), column.Type());
    stored_types_.push_back(column.Type());
  }
}

absl::Status IncomingRows::TryClaim(Claim& claim, const Waker& waker) {
  constexpr uint64_t kRowGroupRows = DEFAULT_ROW_GROUP_SIZE;
  const std::lock_guard lock(mutex_);
  const auto has_room = [&] { return gathered_bytes_ < max_claim_bytes_ && memory_.used < memory_.limit; };
  while (gathered_.empty() || (gathered_rows_ < kRowGroupRows && has_room())) {
    // The batch itself is dropped, and with it the server's count of these chunks.
    absl::StatusOr<std::optional<Batch>> batch = load_->TryPopBatch(waker);
    if (!batch.ok()) return batch.status();
    if (!batch->has_value()) break;
    for (Chunk& chunk : (*batch)->chunks) {
      const uint64_t rows = chunk.rows;
      Piece& piece =
          gathered_.emplace_back(Piece{.chunk = std::move(chunk), .rows = rows, .rows_before = totals_.rows});
      piece.charge = Charge(memory_, BytesHeldBy(piece));
      gathered_rows_ += rows;
      gathered_bytes_ += BytesHeldBy(piece);
      totals_.rows += rows;
    }
    totals_.bytes += (*batch)->bytes;
  }

  claim = {.index = next_index_++};
  for (uint64_t wanted = kRowGroupRows; wanted > 0 && !gathered_.empty();) {
    Piece& piece = claim.pieces.emplace_back(gathered_.front());
    if (piece.rows <= wanted) gathered_bytes_ -= BytesHeldBy(piece);
    piece.rows = std::min(piece.rows, wanted);
    DropRows(gathered_, piece.rows);
    gathered_rows_ -= piece.rows;
    wanted -= piece.rows;
  }
  return absl::OkStatus();
}

std::shared_ptr<arrow::RecordBatch> IncomingRows::CastFirstRows(const Piece& piece) const {
  std::shared_ptr<arrow::RecordBatch> batch = Unwrap(decoder_.Decode(piece.chunk));
  if (piece.rows < piece.chunk.rows) batch = batch->Slice(piece.offset, piece.rows);
  batch = Unwrap(cast_.Apply(*batch, piece.rows_before));
  for (int i = 0; i < batch->num_columns(); ++i) {
    const absl::Status fits = Catch([&] { CheckCanStore(*batch->column(i), stored_types_[i]); });
    if (!fits.ok())
      Check(RefusedError("column " + InQuotes(batch->column_name(i)) + ": " + std::string(fits.message())));
  }
  return batch;
}

void IncomingRows::TakeRows(Claim& claim, ArrowArray& rows) {
  const absl::Status status = Catch([&] {
    Check(arrow::ExportRecordBatch(*CastFirstRows(claim.pieces.front()), &rows));
    DropRows(claim.pieces, rows.length);
  });
  // DuckDB would pass on only the text of the error, inside its own.
  if (!status.ok()) load_->Finish(status);
  Check(status);
}

Receipt IncomingRows::totals() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace headrace::duck
