#include "lake/upkeep/history_files.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "lake/catalog/alter.h"
#include "lake/files/delete_file.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {
namespace {

// Adds a column that counts the rows.
BatchSource Numbered(BatchSource source) {
  return [source = std::move(source), next = int64_t{0}]() mutable -> absl::StatusOr<BatchPtr> {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
    if (!rows) return nullptr;
    HEADRACE_ASSIGN_OR_RETURN(const auto numbers, Sequence(next, 1, rows->num_rows()));
    next += rows->num_rows();
    return FromArrow(rows->AddColumn(rows->num_columns(), PositionColumn().name, arrow::MakeArray(numbers)));
  };
}

}  // namespace

struct HistoryFiles::FileCursor {
  DeleteHistory deletes;
  size_t next_delete = 0;
  int64_t position = 0;  // Of the next row.
};

HistoryFiles::HistoryFiles(Staging& staging, int64_t oldest_snapshot, int64_t memory_bytes)
    : staging_(staging), oldest_snapshot_(oldest_snapshot), spill_(staging), rows_(spill_, memory_bytes) {}

BatchSource HistoryFiles::TakeDeletedRows(BatchSource all, DeleteHistory deletes) {
  const auto cursor = std::make_shared<FileCursor>(FileCursor{std::move(deletes)});
  return [this, all = std::move(all), cursor]() -> absl::StatusOr<BatchPtr> {
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, all());
      if (!rows) return nullptr;
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr live, Split(rows, *cursor));
      if (live->num_rows() > 0) return live;
    }
  };
}

absl::StatusOr<BatchPtr> HistoryFiles::Split(const BatchPtr& rows, FileCursor& cursor) {
  const DeleteHistory& deletes = cursor.deletes;
  const auto count = static_cast<uint32_t>(rows->num_rows());
  const int64_t start = std::exchange(cursor.position, cursor.position + count);
  size_t& next = cursor.next_delete;
  if (next == deletes.size() || deletes.position(next) >= cursor.position) return rows;

  std::vector<Pick> live;
  std::vector<Pick> kept;
  std::vector<int64_t> deleted_at;
  live.reserve(count);
  for (uint32_t row = 0; row < count; ++row) {
    if (next == deletes.size() || deletes.position(next) != start + row) {
      live.push_back({0, row});
    } else if (const int64_t snapshot = deletes.snapshot(next++); snapshot > oldest_snapshot_) {
      kept.push_back({0, row});
      deleted_at.push_back(snapshot);
    }
  }
  if (!kept.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr deleted_rows, GatherRows({&rows, 1}, kept));
    const MutexLock lock(mutex_);
    HEADRACE_RETURN_IF_ERROR(rows_.Append(std::move(deleted_rows)));
    for (const int64_t snapshot : deleted_at)
      deletes_.Append(static_cast<uint32_t>(deletes_.size()), snapshot);
  }
  return GatherRows({&rows, 1}, live);
}

absl::Status HistoryFiles::Write(SortedWrite like, const Table& table) {
  if (rows_.empty()) return absl::OkStatus();
  const Columns own_columns(like.columns.begin(), like.columns.end() - 2);
  // The rows stay in the order in which they came, so that each meets its delete.
  like.kept = FirstColumns(like.columns.size());
  like.columns.push_back(PositionColumn());
  like.sort = {{kPositionField}};
  like.partitioner = nullptr;
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles written,
                            WriteSorted(like, {{Numbered(rows_.Read()), true, rows_.bytes()}}, staging_));
  rows_ = RowBuffer(spill_, 0);
  const DeleteHistory deletes = std::exchange(deletes_, {});
  if (std::cmp_not_equal(CountRows(written.files), deletes.size()))
    return absl::InternalError("a compaction changed the number of deleted rows, and was given up");

  size_t next = 0;
  for (DataFile& file : written.files) {
    file.sorted_by = kUnknownOrder;
    WidenBounds(own_columns, table, file);
    DeleteHistory own;
    for (uint32_t position = 0; position < file.rows; ++position)
      own.Append(position, deletes.snapshot(next++));
    HEADRACE_ASSIGN_OR_RETURN(
        const DeleteFile delete_file,
        WriteDeleteFile(staging_.store().Absolute(table.folder + file.name), own, like.options, staging_));
    // End the file one snapshot after its last delete. If the two were the same, DuckDB's change feed would
    // count the file's end as more deletes.
    const AddedFile added = {
        .file = file, .deletes = {.file = delete_file}, .end_snapshot = delete_file.last_snapshot + 1};
    runs_.push_back({{added}, AddedRun::Origin()});
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
