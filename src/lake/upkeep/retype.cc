#include "lake/upkeep/retype.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <arrow/api.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/alter.h"
#include "lake/edit/apply.h"
#include "lake/files/sorted_files.h"
#include "lake/read/file_rows.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"
#include "lake/read/table_state.h"
#include "lake/schema/retype.h"
#include "lake/upkeep/flush.h"

namespace headrace::lake {
namespace {

constexpr int kMaxRetypeRounds = 10;
// The most to rewrite inside the transaction, since all other commits wait for it.
constexpr int64_t kMaxLateFiles = 64;
constexpr int64_t kMaxLateFileBytes = int64_t{8} << 20;
constexpr int64_t kMaxLateInlinedRows = 65536;

// A conflict unless the transaction may rewrite the table's inlined rows. Deleted ones must be flushed first.
// Their values may not fit the new type, and a later flush would put them in a file that readers then cast.
absl::Status CheckInlinedRowsAreReady(Connection& db, const TableState& state) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t live, CountInlined(db, state.table.id, state.snapshot));
  HEADRACE_ASSIGN_OR_RETURN(const bool has_deleted, HasDeletedInlinedRows(db, state.table.id));
  return has_deleted || live > kMaxLateInlinedRows ? RowsChanged() : absl::OkStatus();
}

class RetypeJob {
 public:
  RetypeJob(OpenLake& store, const TableName& name, const TableChange& change, const RewriteOptions& options)
      : store_(store), name_(name), change_(change), options_(options), staging_(store) {}

  // A conflict if another round is needed.
  absl::Status RunRound() {
    bool must_flush = false;
    HEADRACE_RETURN_IF_ERROR(store_.catalog.Read([&](Connection& db) -> absl::Status {
      HEADRACE_RETURN_IF_ERROR(ReadTable(db));
      must_flush = rewrites_ && !CheckInlinedRowsAreReady(db, state_).ok();
      return absl::OkStatus();
    }));
    if (must_flush) {
      RewriteResult flushed;
      HEADRACE_RETURN_IF_ERROR(FlushTable(store_, name_, options_, flushed));
      HEADRACE_RETURN_IF_ERROR(store_.catalog.Read([&](Connection& db) { return ReadTable(db); }));
    }
    if (rewrites_) {
      HEADRACE_RETURN_IF_ERROR(staging_.Claim());  // The transaction writes files too.
      HEADRACE_RETURN_IF_ERROR(RewriteFiles(/*in_transaction=*/false));
    }
    // A failed publish leaves versions waiting, which the transaction notices.
    if (state_.table.key) store_.publisher.Drain(state_.table.id).IgnoreError();
    return Apply(store_, std::bind_front(&RetypeJob::PlanEdit, this),
                 {.staging = &staging_, .keeps_staging_on_conflict = true})
        .status();
  }

 private:
  // What has been made of one of the table's files.
  struct Rewritten {
    ListedDeletes deletes;  // Those that the file had.
    AddedRun run;
  };

  // Reads the table as it is now, and forgets the work that no longer fits it.
  absl::Status ReadTable(Connection& db) {
    const Table before = state_.table;
    const std::string columns_before = SignatureOf(columns_);
    HEADRACE_ASSIGN_OR_RETURN(state_, TableState::Read(db, name_, std::nullopt));
    const Table& table = state_.table;
    HEADRACE_ASSIGN_OR_RETURN(columns_, ColumnsToRewriteFor(db, table, change_.retype_columns));
    rewrites_ = SignatureOf(columns_) != SignatureOf(table.columns);
    const bool is_same_job = table.id == before.id && SignatureOf(columns_) == columns_before &&
                             SignatureOf(table.columns) == SignatureOf(before.columns);
    state_.Locate(store_);
    std::erase_if(rewritten_, [&](const auto& done) {
      const ListedFile* const file = FindFile(state_.files, done.first);
      if (is_same_job && file != nullptr && file->deletes == done.second.deletes) return false;
      Abandon(done.second.run);
      return true;
    });
    if (!rewrites_) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db, table));
    HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
    return CheckReadable(db, table, state_.snapshot);
  }

  void Abandon(const AddedRun& run) {
    for (const AddedFile& added : run.files) staging_.Abandon(added.file.name);
  }

  // Reads the table's present columns and the row id.
  absl::StatusOr<std::shared_ptr<ReadPlan>> PlanReading() const {
    Columns columns = state_.table.columns;
    columns.push_back(RowIdColumn());
    return ReadPlan::Make(std::move(columns), state_.snapshot, limits_.batch_bytes);
  }

  // Rewrites the files that have not been yet.
  absl::Status RewriteFiles(bool in_transaction) {
    HEADRACE_ASSIGN_OR_RETURN(const auto plan, PlanReading());
    for (ListedFile& file : state_.files) {
      if (rewritten_.contains(file.id)) continue;
      HEADRACE_RETURN_IF_ERROR(ProbeLayout(file));
      const bool stays_in_order = state_.IsInOrder(file) && !IsSortColumnRetyped();
      HEADRACE_ASSIGN_OR_RETURN(
          AddedRun run,
          Write({ReadFile(plan, file), stays_in_order, DecodedBytes(*plan, file)}, file.partition));
      run.was_written_in_transaction = in_transaction;
      rewritten_[file.id] = {file.deletes, std::move(run)};
    }
    return absl::OkStatus();
  }

  absl::Status RewriteInlinedRows(Connection& db) {
    const Table& table = state_.table;
    HEADRACE_ASSIGN_OR_RETURN(const auto plan, PlanReading());
    const auto rewrite = [&](const InlinedTable&, const Columns&, const BatchPtr& stored) -> absl::Status {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, FitInlined(*plan, stored, 0, stored->num_rows()));
      HEADRACE_ASSIGN_OR_RETURN(AddedRun run, Write({SourceOf(rows), false, BytesOf(*rows)}, Partition()));
      run.was_written_in_transaction = true;
      from_inlined_.push_back(std::move(run));
      return absl::OkStatus();
    };
    return ForEachInlinedBatch(db, table.id, state_.snapshot, rewrite);
  }

  bool IsRetyped(int index) const {
    return SignatureOf(columns_[index]) != SignatureOf(state_.table.columns[index]);
  }

  bool IsSortColumnRetyped() const {
    return std::ranges::any_of(state_.sort, [&](const SortColumn& key) {
      return !key.expression && IsRetyped(IndexOfId(columns_, key.id));
    });
  }

  // Casts rows from PlanReading, and writes them to files in the table's order.
  absl::StatusOr<AddedRun> Write(SortInput input, const Partition& partition) {
    const Table& table = state_.table;
    SortedWrite write = {.columns = columns_,
                         .kept = FirstColumns(columns_.size() + 1),
                         .sort = state_.sort,
                         .limits = limits_,
                         .stop = options_.stop};
    write.columns.push_back(RowIdColumn());
    HEADRACE_ASSIGN_OR_RETURN(write.options, FileOptions::From(table.options));
    HEADRACE_RETURN_IF_ERROR(write.PartitionFor(table, partition));
    HEADRACE_ASSIGN_OR_RETURN(const auto schema, ArrowSchemaOf(write.columns, FieldUse::kReading));
    std::map<int, ValueCast> casts;  // By the index of their column.
    for (int i = 0; i < std::ssize(columns_); ++i) {
      if (!IsRetyped(i)) continue;
      HEADRACE_ASSIGN_OR_RETURN(casts[i], ValueCast::Make(table.columns[i], columns_[i]));
    }

    int64_t rows_read = 0;
    input.rows = [&, source = std::move(input.rows)]() -> absl::StatusOr<BatchPtr> {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
      if (!rows) return nullptr;
      rows_read += rows->num_rows();
      arrow::ArrayDataVector columns = rows->column_data();
      for (const auto& [index, cast] : casts) {
        HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, cast.Apply(rows->column(index)));
        columns[index] = values->data();
      }
      return Relabelled(schema, rows->num_rows(), columns);
    };
    HEADRACE_ASSIGN_OR_RETURN(const SortedFiles written, WriteSorted(write, {std::move(input)}, staging_));
    if (CountRows(written.files) != rows_read)
      return absl::InternalError("retyping a column changed the number of rows, and was given up");
    return AddedRun::Of(written.files);
  }

  // A conflict unless the transaction can finish the work.
  absl::Status CheckLittleIsLeft(Connection& db) const {
    if (state_.table.key) {
      // A version that waits has the old type, and its publish must not fail for a value that does not fit.
      HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, state_.table.id));
      if (progress.waiting() > 0) return RowsChanged();
    }
    int64_t files = 0;
    int64_t bytes = 0;
    for (const ListedFile& file : state_.files) {
      if (rewritten_.contains(file.id)) continue;
      ++files;
      bytes += file.bytes;
    }
    if (files > kMaxLateFiles || bytes > kMaxLateFileBytes) return RowsChanged();
    return CheckInlinedRowsAreReady(db, state_);
  }

  absl::StatusOr<LakeEdit> PlanEdit(Connection& db, const NewSnapshot& snapshot) {
    for (const AddedRun& run : std::exchange(from_inlined_, {})) Abandon(run);
    const bool was_rewriting = rewrites_;
    HEADRACE_RETURN_IF_ERROR(ReadTable(db));
    TableEdit edit(state_.table);
    edit.change = change_;
    if (!rewrites_) return LakeEdit::Of(std::move(edit));
    if (!was_rewriting) return RowsChanged();

    HEADRACE_RETURN_IF_ERROR(CheckLittleIsLeft(db));
    HEADRACE_RETURN_IF_ERROR(RewriteFiles(/*in_transaction=*/true));
    HEADRACE_RETURN_IF_ERROR(RewriteInlinedRows(db));
    edit.compacted_files = state_.files;
    edit.ends_inlined_rows = true;
    for (const auto& [id, done] : rewritten_) edit.added_runs.push_back(done.run);
    edit.added_runs.insert(edit.added_runs.end(), from_inlined_.begin(), from_inlined_.end());
    for (AddedRun& run : edit.added_runs) run.moved_from = {.begin_snapshot = snapshot.id()};
    return LakeEdit::Of(std::move(edit));
  }

  OpenLake& store_;
  const TableName& name_;
  const TableChange& change_;
  const RewriteOptions& options_;
  const SortLimits limits_ = SortLimits::For(options_.memory_bytes, options_.threads);
  Staging staging_;

  TableState state_;
  Columns columns_;                         // The table's, with their new types.
  bool rewrites_ = false;                   // Whether those need new files.
  std::map<int64_t, Rewritten> rewritten_;  // By the id of the old file.
  std::vector<AddedRun> from_inlined_;      // Written by the last run of the transaction.
};

}  // namespace

absl::Status RetypeTable(OpenLake& store, const TableName& name, const TableChange& change,
                         const RewriteOptions& options) {
  RetypeJob job(store, name, change, options);
  absl::Status status;
  for (int round = 0; round < kMaxRetypeRounds; ++round) {
    const bool lacked_a_file = absl::IsDataLoss(status);
    status = CatchExceptions("the lake", [&] { return job.RunRound(); });
    // A file may be missing only because it was compacted and expired meanwhile. The next round tells.
    const bool may_be_replaced = absl::IsDataLoss(status) && !lacked_a_file;
    if (!IsConflict(status) && !may_be_replaced) return status;
  }
  return absl::FailedPreconditionError(
      "table " + Quoted(name.ToString()) +
      " kept changing, or another program kept a transaction open, so it was not altered; "
      "pause its loads and try again");
}

}  // namespace headrace::lake
