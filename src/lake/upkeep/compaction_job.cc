#include "lake/upkeep/compaction_job.h"

#include <algorithm>

#include "base/status.h"
#include "lake/catalog/alter.h"
#include "lake/read/row_order.h"
#include "lake/upkeep/keyed_rewrite.h"

namespace headrace::lake {
namespace {

constexpr PartitionLimits kPartitionsOfACompaction = {.partitions = 100'000};
constexpr int64_t kMergedBatchesBytes = int64_t{32} << 20;
constexpr int64_t kLeastMergedBatchBytes = int64_t{128} << 10;

}  // namespace

CompactionJob::CompactionJob(const Maintenance& maintenance, const TableState& state,
                             std::span<const size_t> places, Kind kind)
    : maintenance_(maintenance), state_(state), merges_(kind == Kind::kMerge), staging_(maintenance.store) {
  for (const size_t i : places) {
    const ListedFile& file = state.files[i];
    files_.push_back(&file);
    ids_.push_back(file.id);
    first_snapshot_ = std::min(first_snapshot_, file.placement.begin_snapshot);
    last_snapshot_ = std::max(last_snapshot_, file.newest_snapshot());
    first_row_id_ = std::min(first_row_id_, file.layout->first_row_id);
    last_row_id_ = std::max(last_row_id_, file.layout->last_row_id);
  }
}

absl::Status CompactionJob::Run(const FileOptions& file_options, RewriteResult& result) {
  absl::Status status = WriteAndCommit(file_options, result);
  if (absl::IsDataLoss(status)) HEADRACE_RETURN_IF_ERROR(CheckStillListed());
  return status;
}

absl::Status CompactionJob::WriteAndCommit(const FileOptions& file_options, RewriteResult& result) {
  const Table& table = state_.table;
  const RewriteOptions& options = maintenance_.options;
  SortedWrite write = {.columns = table.columns,
                       .sort = state_.sort,
                       .options = file_options,
                       .limits = SortLimits::For(options.memory_bytes, options.threads),
                       .stop = options.stop};
  HEADRACE_RETURN_IF_ERROR(write.PartitionFor(table, files_[0]->partition, kPartitionsOfACompaction));
  int64_t oldest_snapshot = 0;
  HEADRACE_RETURN_IF_ERROR(maintenance_.store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(oldest_snapshot, OldestSnapshot(db));
    if (!merges_) return absl::OkStatus();
    // A merged file has the columns of its first snapshot, since DuckDB's own merge keeps no others.
    HEADRACE_ASSIGN_OR_RETURN(write.columns, ReadColumns(db, table.id, state_.ColumnsSnapshotOf(*files_[0])));
    return absl::OkStatus();
  }));
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles written, WriteRows(write, oldest_snapshot));
  for (DataFile& file : written.files) WidenBounds(write.columns, table, file);
  HEADRACE_RETURN_IF_ERROR(Commit(written.files));

  result.files_replaced += files_.size();
  result.files_presorted +=
      std::ranges::count_if(files_, [&](const ListedFile* file) { return state_.IsInOrder(*file); });
  result.files_written += written.files.size();
  result.bytes_spilled += written.spilled_bytes;
  for (const DataFile& file : written.files) result.bytes_written += file.bytes;
  return absl::OkStatus();
}

absl::StatusOr<SortedFiles> CompactionJob::WriteRows(SortedWrite write, int64_t oldest_snapshot) {
  int64_t rows = 0;
  int64_t presorted = 0;
  bool has_deletes = false;
  for (const ListedFile* file : files_) {
    rows += file->rows;
    presorted += state_.IsInOrder(*file) ? 1 : 0;
    has_deletes |= file->has_deletes();
  }
  // Use smaller batches for many files. The merge holds a batch or two of each, and touching new memory takes
  // longer than merging.
  write.limits.batch_bytes = std::min(
      write.limits.batch_bytes, std::max(kMergedBatchesBytes / (presorted + 1), kLeastMergedBatchBytes));
  write.kept = FirstColumns(write.columns.size());
  const auto add = [&](Column column, bool kept) {
    if (kept) write.kept.push_back(static_cast<int>(write.columns.size()));
    write.columns.push_back(std::move(column));
  };
  // Row ids that count up without a gap need no column.
  add(RowIdColumn(), state_.table.key || write.partitioner || !state_.sort.empty() || has_deletes ||
                         last_row_id_ - first_row_id_ != rows - 1);
  const bool spans_snapshots = first_snapshot_ != last_snapshot_;
  if (merges_ && (spans_snapshots || has_deletes)) add(SnapshotColumn(), spans_snapshots);
  HEADRACE_ASSIGN_OR_RETURN(const auto plan,
                            ReadPlan::Make(write.columns, state_.snapshot, write.limits.batch_bytes));
  plan->ignores_deletes = true;

  // A rewrite leaves the deleted rows in the old files.
  const int64_t history_bytes = merges_ && has_deletes ? write.limits.held_bytes / 8 : 0;
  write.limits.held_bytes -= history_bytes;
  history_.emplace(staging_, merges_ ? oldest_snapshot : INT64_MAX, history_bytes);
  HEADRACE_ASSIGN_OR_RETURN(std::vector<SortInput> inputs, OpenInputs(plan));
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles written, WriteSorted(write, std::move(inputs), staging_));
  for (const auto& [id, deleted] : deleted_) rows -= static_cast<int64_t>(deleted.cardinality());
  if (CountRows(written.files) != rows)
    return absl::InternalError("a compaction changed the number of rows, and was given up");
  HEADRACE_RETURN_IF_ERROR(history_->Write(write, state_.table));
  return written;
}

absl::StatusOr<std::vector<SortInput>> CompactionJob::OpenInputs(
    const std::shared_ptr<const ReadPlan>& plan) {
  std::vector<RowIdRange> ranges;
  for (const ListedFile* file : files_) {
    HEADRACE_ASSIGN_OR_RETURN(DeleteHistory deletes, DeleteHistory::Read(*file));
    deleted_[file->id] = deletes.AllPositions();
    SortInput& input = ranges.emplace_back(RowIdRange::Of(plan, *file)).input;
    // A rewrite needs nothing of a file without live rows, which may be from before a column was retyped.
    if (!merges_ && std::cmp_equal(deletes.size(), file->rows)) input.rows = Concatenated({});
    input.rows = history_->TakeDeletedRows(std::move(input.rows), std::move(deletes));
    if (!state_.sort.empty()) input.sorted = state_.IsInOrder(*file);
  }
  if (state_.sort.empty()) return ChainByRowId(std::move(ranges));
  std::vector<SortInput> inputs;
  inputs.reserve(ranges.size());
  for (RowIdRange& range : ranges) inputs.push_back(std::move(range.input));
  return inputs;
}

absl::Status CompactionJob::Commit(const std::vector<DataFile>& written) {
  const auto fill = [&](Connection& db, int64_t snapshot, TableEdit& edit) {
    return FillEdit(db, snapshot, written, edit);
  };
  if (!state_.table.key) return maintenance_.Commit(state_.table, staging_, merges_, fill);
  return CommitTabletRewrite({maintenance_, state_, files_, std::move(deleted_), written, merges_, fill},
                             staging_);
}

absl::Status CompactionJob::FillEdit(Connection& db, int64_t snapshot, const std::vector<DataFile>& written,
                                     TableEdit& edit) const {
  const Table& table = state_.table;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<ListedFile> live, ListFiles(db, table, kNewestSnapshot, ids_));
  for (const ListedFile* file : files_) {
    HEADRACE_ASSIGN_OR_RETURN(const ListedFile* now, FindAgain(live, *file));
    const bool has_same_deletes = now->deletes.file_id == file->deletes.file_id &&
                                  now->deletes.count == file->deletes.count &&
                                  now->deletes.inlined == file->deletes.inlined;
    // New deletes are a conflict, except in a table with a key, where keyed_rewrite.h carries them over.
    if (!table.key && !has_same_deletes) return RowsChanged();
    if (merges_ && !now->deletes.path.empty()) {
      // Give up if the file also has ended delete files. They record when rows were deleted, and this job has
      // not read them. GatherDeletes merges them before the next try.
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<ListedDeletes> all, ListDeleteFiles(db, table, file->id));
      if (all.size() > 1) return RowsChanged();
    }
    edit.compacted_files.push_back(*now);
  }
  edit.erases_compacted_files = merges_;
  edit.added_runs = history_->runs();
  edit.added_runs.emplace_back(AddedRun::Of(written)).moved_from = {merges_ ? first_snapshot_ : snapshot,
                                                                    first_row_id_};
  return absl::OkStatus();
}

absl::Status CompactionJob::CheckStillListed() const {
  return maintenance_.store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<ListedFile> live,
                              ListFiles(db, state_.table, snapshot, ids_));
    for (const ListedFile* file : files_) {
      HEADRACE_ASSIGN_OR_RETURN(const ListedFile* found, FindAgain(live, *file));
      ListedFile now = *found;
      maintenance_.store.Locate(now);
      if (now.path != file->path || now.deletes.path != file->deletes.path) return RowsChanged();
    }
    return absl::OkStatus();
  });
}

}  // namespace headrace::lake
