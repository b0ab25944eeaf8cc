#include "adbc/row_sender.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/small_chunks.h"

namespace headrace::adbc {
namespace {

// The first chunks are held as they came, so that Commit can still leave a merged load out.
constexpr size_t kMaxHeldBytes = size_t{12} << 20;
// The most that is converted at once, and that one statement takes if the budget allows.
constexpr int64_t kPieceBytes = int64_t{2} << 20;
constexpr int64_t kStatementBytes = int64_t{16} << 20;
constexpr int64_t kMaxRowBytes = int64_t{256} << 20;
// Arrow's objects for one column of one chunk. They outweigh the values of a small one.
constexpr size_t kColumnOverheadBytes = 512;

}  // namespace

bool RowSender::Hold(std::vector<Chunk>& chunks) {
  size_t bytes = 0;
  for (Chunk& chunk : chunks) {
    bytes += chunk.size() + kColumnOverheadBytes * decoder_.schema()->num_fields();
    held_.push_back(std::move(chunk));
  }
  held_bytes_ += bytes;
  return rows_passed_ == 0 && held_bytes_ <= kMaxHeldBytes && Reserve(bytes);
}

absl::Status RowSender::Pass() {
  const size_t pinned = held_bytes_;
  HEADRACE_RETURN_IF_ERROR(ConvertHeld());
  // Converted pieces keep their chunks alive, so they may wait for the next batch only if the budget covers
  // those.
  return Reserve(pinned) ? absl::OkStatus() : Send();
}

absl::Status RowSender::Finish() {
  HEADRACE_RETURN_IF_ERROR(ConvertHeld());
  return Send();
}

// Reserves `bytes` of the budget until the next statement has been sent. Returns false if there is no room.
bool RowSender::Reserve(size_t bytes) {
  if (context_.budget == nullptr) return false;
  absl::StatusOr<Reservation> room = context_.budget->TryReserve(bytes, nullptr);
  if (!room.ok()) return false;
  reservations_.push_back(*std::move(room));
  return true;
}

absl::Status RowSender::ConvertHeld() {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector batches, DecodeTogether(decoder_, held_));
  for (const auto& batch : batches) {
    for (int64_t offset = 0; offset < batch->num_rows();) {
      // Up to the next place where a load that is left out begins or ends.
      const auto edge = std::ranges::upper_bound(left_out_, rows_passed_);
      uint64_t count = batch->num_rows() - offset;
      if (edge != left_out_.end()) count = std::min(count, *edge - rows_passed_);
      if ((edge - left_out_.begin()) % 2 == 0) {
        HEADRACE_RETURN_IF_ERROR(Add(*batch, offset, static_cast<int64_t>(count)));
      } else {
        rows_passed_ += count;
      }
      offset += static_cast<int64_t>(count);
    }
  }
  held_.clear();
  held_bytes_ = 0;
  return absl::OkStatus();
}

// A small chunk can stand for far more once its dictionaries and runs are undone, so it goes in pieces.
absl::Status RowSender::Add(const arrow::RecordBatch& batch, int64_t offset, int64_t count) {
  const int64_t limit = count == 1 ? kMaxRowBytes : kPieceBytes;
  const int64_t weight = count > limit ? count : plan_.Weigh(batch, offset, count, limit);
  if (weight > limit && count == 1) {
    return RefusedError(absl::StrCat("row ", rows_passed_ + 1, " takes more than the ",
                                     ByteSize(kMaxRowBytes), " that a row may take once it is decoded"));
  }
  if (weight > limit) {
    HEADRACE_RETURN_IF_ERROR(Add(batch, offset, count / 2));
    return Add(batch, offset + count / 2, count - count / 2);
  }
  HEADRACE_ASSIGN_OR_RETURN(auto piece, plan_.Encode(batch, offset, count, rows_passed_));
  pieces_.push_back(std::move(piece));
  piece_bytes_ += weight;
  rows_passed_ += count;
  pending_rows_ += count;
  return piece_bytes_ < kStatementBytes && Reserve(weight) ? absl::OkStatus() : Send();
}

absl::Status RowSender::Send() {
  const std::vector<Reservation> reserved = std::exchange(reservations_, {});
  if (pieces_.empty()) return absl::OkStatus();
  if (context_.stop.stop_requested()) return absl::CancelledError("the load was stopped");
  absl::Status status = plan_.Send(db_, std::exchange(pieces_, {}));
  const uint64_t first = rows_passed_ - pending_rows_ + 1;
  pending_rows_ = 0;
  piece_bytes_ = 0;
  if (!absl::IsInvalidArgument(status)) return status;
  return Annotate(status, first == rows_passed_ ? absl::StrCat("row ", first)
                                                : absl::StrCat("in rows ", first, " to ", rows_passed_));
}

}  // namespace headrace::adbc
