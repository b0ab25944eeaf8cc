#include "lake/ingest/ordered_writer.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "columnar/expanded_size.h"
#include "lake/ingest/changes.h"

namespace headrace::lake {
namespace {

constexpr int64_t kMinGroupWeight = int64_t{64} << 10;
constexpr int64_t kMaxGroupWeight = int64_t{128} << 20;
constexpr int64_t kMaxPieceWeight = int64_t{2} << 20;
// For a host that calls the sink without a budget of its own.
constexpr size_t kDefaultBudget = size_t{256} << 20;

// Each writer has a row group and its output, and one more row group is filling. Beyond a few writers, it is
// better that some wait than that every row group shrinks. For a wide table that holds from the second on.
int64_t MaxGroupWeight(const Budget& budget, int writers, const WritePlan& plan) {
  const auto share = static_cast<int64_t>(budget.capacity() / (2 * std::clamp(writers, 1, 7) + 2));
  const int64_t wanted =
      BatchBytesFor(std::ssize(plan.schema.leaves), share, static_cast<int64_t>(budget.capacity() / 2));
  return std::clamp(std::min(wanted, plan.options.target_file_bytes), kMinGroupWeight, kMaxGroupWeight);
}

absl::StatusOr<ColumnSlice> SliceOf(const WritePlan& plan, const Piece& piece, int column) {
  const Conversion& conversion = plan.conversion;
  if (column >= std::ssize(plan.columns) || piece.kept_sets) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, ChangeColumn(plan, piece, column));
    return ColumnSlice{values->data(), 0, piece.count, piece.rows_before};
  }
  if (conversion.is_identity(column)) {
    return ColumnSlice{piece.batch->column_data()[conversion.source_of(column)], piece.offset, piece.count,
                       piece.rows_before};
  }
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr array, conversion.Apply(*piece.batch, column, piece.offset,
                                                                   piece.count, piece.rows_before));
  return ColumnSlice{array->data(), 0, piece.count, piece.rows_before};
}

// Casts a column at a time, and gives `output` the row group's bytes from first to last.
absl::StatusOr<RowGroupSummary> EncodeRowGroup(const WritePlan& plan, const RowGroup& group,
                                               BlockOutput output, const std::stop_token& stop) {
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, plan.options.MakeCodec());
  ColumnEncoder encoder(codec.get(), plan.options.parquet_version, std::move(output));
  RowGroupSummary summary = {.rows = group.rows};
  const std::vector<Leaf>& leaves = plan.schema.leaves;
  summary.chunks.reserve(leaves.size());
  for (auto leaf = leaves.begin(); leaf != leaves.end();) {
    const int column = leaf->top_column;
    const auto end =
        std::find_if(leaf, leaves.end(), [&](const Leaf& next) { return next.top_column != column; });
    // Casting a piece at a time takes the least memory, but would repeat the cast for every leaf of a struct.
    std::vector<ColumnSlice> kept(end - leaf > 1 ? group.pieces.size() : 0);
    const auto slice = [&](size_t i) -> absl::StatusOr<ColumnSlice> {
      if (stop.stop_requested()) return absl::CancelledError("the load was stopped");
      if (kept.empty()) return SliceOf(plan, group.pieces[i], column);
      if (!kept[i].data) {
        HEADRACE_ASSIGN_OR_RETURN(kept[i], SliceOf(plan, group.pieces[i], column));
      }
      return kept[i];
    };
    const ColumnSource source = {
        plan.key ? plan.change_schema->field(column)->name() : plan.columns[column].name, group.rows,
        group.pieces.size(), slice};
    for (; leaf != end; ++leaf) {
      HEADRACE_ASSIGN_OR_RETURN(summary.chunks.emplace_back(), encoder.Encode(*leaf, source));
    }
  }
  HEADRACE_RETURN_IF_ERROR(encoder.Flush());
  return summary;
}

}  // namespace

OrderedWriter::OrderedWriter(const WritePlan& plan, RowChecks checks, Staging& staging,
                             const InsertContext& context, uint64_t first_ordinal)
    : plan_(plan),
      checks_(std::move(checks)),
      budget_(context.budget ? context.budget : std::make_shared<Budget>(kDefaultBudget)),
      stop_(context.stop),
      max_group_weight_(MaxGroupWeight(*budget_, context.max_writers, plan)),
      files_(plan.schema, plan.options, staging, budget_->capacity()),
      next_ordinal_(first_ordinal) {}

absl::Status OrderedWriter::Write(Batch& batch, const Waker& waker) {
  return Guard([&] {
    HEADRACE_RETURN_IF_ERROR(Admit(batch, waker));
    return EncodeWhatIsCut();
  });
}

absl::Status OrderedWriter::Close() {
  return Guard([&] {
    {
      const MutexLock lock(mutex_);
      CutOpenGroup();
    }
    return EncodeWhatIsCut();
  });
}

absl::StatusOr<std::vector<DataFile>> OrderedWriter::Finish(uint64_t rows) {
  std::vector<DataFile> files;
  HEADRACE_RETURN_IF_ERROR(Close());
  HEADRACE_RETURN_IF_ERROR(Guard([&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(files, files_.Finish());
    const auto written = static_cast<uint64_t>(CountRows(files));
    const MutexLock lock(mutex_);
    if (written == rows && early_.empty()) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("the load has ", rows, " rows, but ", written, " were written in order"));
  }));
  return files;
}

absl::Status OrderedWriter::Admit(Batch& batch, const Waker& waker) {
  const size_t bytes = plan_.HeldBytes(batch);
  absl::StatusOr<Reservation> reservation;
  {
    const MutexLock lock(mutex_);
    HEADRACE_RETURN_IF_ERROR(error_);
    if (batch.ordinal < next_ordinal_ || early_.contains(batch.ordinal)) {
      return absl::InternalError(absl::StrCat("batch ", batch.ordinal, " was written twice"));
    }
    reservation = budget_->TryReserve(bytes, nullptr);
    if (!reservation.ok() && (batch.ordinal != next_ordinal_ || turn_ != open_.number)) {
      if (waker) blocked_.push_back(waker);
      return Blocked();
    }
  }
  Arrival arrival = {.borrowed = !reservation.ok()};
  const int64_t piece_weight =
      BatchBytesFor(std::ssize(plan_.schema.leaves), std::min(max_group_weight_ / 4, kMaxPieceWeight),
                    max_group_weight_ / 2);
  HEADRACE_ASSIGN_OR_RETURN(arrival.pieces, plan_.Split(batch, piece_weight));
  for (Piece& piece : arrival.pieces) {
    HEADRACE_RETURN_IF_ERROR(checks_.Check(piece));
    piece.reservation = arrival.borrowed ? batch.reservation : *reservation;
  }
  batch.chunks.clear();
  batch.Detach();
  Order(batch.ordinal, std::move(arrival));
  return absl::OkStatus();
}

void OrderedWriter::Order(uint64_t ordinal, Arrival arrival) {
  {
    const MutexLock lock(mutex_);
    early_.emplace(ordinal, std::move(arrival));
    if (ordinal != next_ordinal_) return;
    bool borrowed = false;
    for (auto it = early_.begin(); it != early_.end() && it->first == next_ordinal_; it = early_.erase(it)) {
      for (Piece& piece : it->second.pieces) AddToOpenGroup(std::move(piece));
      borrowed |= it->second.borrowed;
      ++next_ordinal_;
    }
    // Cut the open row group early if the budget is nearly full, since this load may now fall idle and hold
    // its memory for any length of time. Other loads would then make a row group of each batch, however
    // small.
    const bool crowded = turn_ == open_.number && open_.weight >= max_group_weight_ / 16 &&
                         budget_->used() > budget_->capacity() / 4 * 3;
    if (borrowed || crowded) CutOpenGroup();
  }
  WakeWriters();
}

void OrderedWriter::AddToOpenGroup(Piece piece) {
  while (piece.count > 0) {
    if (open_.weight + piece.weight > max_group_weight_) CutOpenGroup();
    const int64_t room = plan_.options.row_group_rows - open_.rows;
    Piece rest = piece.count > room ? piece.SplitAfter(room) : Piece();
    open_.rows += piece.count;
    open_.weight += piece.weight;
    open_.pieces.push_back(std::move(piece));
    piece = std::move(rest);
    if (open_.rows == plan_.options.row_group_rows) CutOpenGroup();
  }
}

void OrderedWriter::CutOpenGroup() {
  if (open_.rows <= 0) return;
  RowGroup next = {.number = open_.number + 1};
  cut_.push_back(std::exchange(open_, std::move(next)));
}

absl::Status OrderedWriter::EncodeWhatIsCut() {
  while (true) {
    RowGroup group;
    Reservation output;
    {
      const MutexLock lock(mutex_);
      if (!error_.ok() || cut_.empty()) return error_;
      if (cut_.front().number != turn_) {
        absl::StatusOr<Reservation> reservation = budget_->TryReserve(cut_.front().weight, nullptr);
        // Without room for the output, leave this row group. The thread that is encoding an earlier one will
        // come back for it.
        if (!reservation.ok()) return absl::OkStatus();
        output = *std::move(reservation);
      }
      group = std::move(cut_.front());
      cut_.pop_front();
    }
    HEADRACE_RETURN_IF_ERROR(output ? EncodeAhead(std::move(group), std::move(output))
                                    : EncodeInTurn(std::move(group)));
  }
}

absl::Status OrderedWriter::EncodeInTurn(RowGroup group) {
  const auto append = [&](const std::string& block) { return files_.Append(block); };
  HEADRACE_ASSIGN_OR_RETURN(RowGroupSummary summary, EncodeRowGroup(plan_, group, append, stop_));
  group.pieces.clear();
  HEADRACE_RETURN_IF_ERROR(files_.EndRowGroup(std::move(summary)));
  return EndTurn();
}

absl::Status OrderedWriter::EncodeAhead(RowGroup group, Reservation reservation) {
  Encoded encoded = {.reservation = std::move(reservation)};
  const auto keep = [&](std::string block) {
    encoded.blocks.push_back(std::move(block));
    return absl::OkStatus();
  };
  HEADRACE_ASSIGN_OR_RETURN(encoded.summary, EncodeRowGroup(plan_, group, keep, stop_));
  group.pieces.clear();
  {
    const MutexLock lock(mutex_);
    if (group.number != turn_) {
      encoded_.emplace(group.number, std::move(encoded));
      return absl::OkStatus();
    }
  }
  HEADRACE_RETURN_IF_ERROR(AppendInTurn(std::move(encoded)));
  return EndTurn();
}

absl::Status OrderedWriter::AppendInTurn(Encoded encoded) {
  for (const std::string& block : encoded.blocks) HEADRACE_RETURN_IF_ERROR(files_.Append(block));
  encoded.blocks.clear();
  encoded.reservation.reset();
  return files_.EndRowGroup(std::move(encoded.summary));
}

absl::Status OrderedWriter::EndTurn() {
  while (true) {
    MutexLock lock(mutex_);
    auto next = encoded_.extract(++turn_);
    lock.Unlock();
    WakeWriters();
    if (!next) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(AppendInTurn(std::move(next.mapped())));
  }
}

absl::Status OrderedWriter::Guard(const std::function<absl::Status()>& work) {
  absl::Status status = CatchExceptions("the lake's writer", work);
  if (status.ok() || IsBlocked(status)) return status;
  {
    const MutexLock lock(mutex_);
    error_.Update(status);
    status = error_;
  }
  WakeWriters();
  return status;
}

void OrderedWriter::WakeWriters() {
  std::vector<Waker> wakers;
  {
    const MutexLock lock(mutex_);
    wakers.swap(blocked_);
  }
  for (const Waker& waker : wakers) waker();
}

}  // namespace headrace::lake
