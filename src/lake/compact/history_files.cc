#include "lake/compact/history_files.h"

#include <numeric>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/catalog/alter.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/read/row_order.h"
#include "lake/write/delete_file.h"

namespace headrace::lake {
namespace {

// Makes the last column count the rows.
BatchSource Numbered(BatchSource source) {
  return [source = std::move(source), next = int64_t{0}]() mutable -> absl::StatusOr<BatchPtr> {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
    if (!rows) return nullptr;
    std::vector<int64_t> numbers(rows->num_rows());
    std::iota(numbers.begin(), numbers.end(), next);
    next += rows->num_rows();
    arrow::ArrayDataVector columns = rows->column_data();
    columns.back() = arrow::ArrayData::Make(arrow::int64(), rows->num_rows(),
                                            {nullptr, arrow::Buffer::FromVector(std::move(numbers))}, 0);
    return arrow::RecordBatch::Make(rows->schema(), rows->num_rows(), std::move(columns));
  };
}

}  // namespace

void HistoryFiles::Add(const ListedFile& file, const DeleteHistory& deletes) {
  if (deletes.empty()) return;
  sources_.push_back(&file);
  positions_[file.id] = deletes.AllPositions();
  for (size_t i = 0; i < deletes.size(); ++i)
    deletes_.Append(static_cast<uint32_t>(deletes_.size()), deletes.snapshot(i));
}

absl::Status HistoryFiles::Write(SortedWrite like, const Table& table, int64_t snapshot, Staging& staging) {
  if (sources_.empty()) return absl::OkStatus();
  const Columns own_columns = like.columns;
  // The rows stay in the order in which they come, so that each meets its delete.
  like.kept = FirstColumns(own_columns.size() + 2);
  like.columns.insert(like.columns.end(), {RowIdColumn(), SnapshotColumn(), PositionColumn()});
  like.sort = {{kPositionField}};
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, ReadPlan::Make(like.columns, snapshot, like.limits.batch_bytes));
  plan->deleted = std::move(positions_);
  plan->reads_deleted_rows = true;
  std::vector<BatchSource> rows;
  rows.reserve(sources_.size());
  for (const ListedFile* file : sources_) rows.push_back(ReadFile(plan, *file));
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles written,
                            WriteSorted(like, {{Numbered(Concatenated(std::move(rows))), true}}, staging));
  files_ = std::move(written.files);
  const DeleteHistory deletes = std::exchange(deletes_, {});
  if (std::cmp_not_equal(CountRows(files_), deletes.size()))
    return absl::InternalError("a compaction changed the number of deleted rows, and was given up");

  size_t next = 0;
  for (DataFile& file : files_) {
    file.sorted_by = kUnknownOrder;
    WidenBounds(own_columns, table, file);
    DeleteHistory own;
    for (uint32_t position = 0; position < file.rows; ++position)
      own.Append(position, deletes.snapshot(next++));
    HEADRACE_ASSIGN_OR_RETURN(
        delete_files_.emplace_back(),
        WriteDeleteFile(staging.store().Absolute(table.folder + file.name), own, like.options, staging));
  }
  return absl::OkStatus();
}

void HistoryFiles::ListStaged(std::vector<DataFile>& files) const {
  files.insert(files.end(), files_.begin(), files_.end());
  for (const DeleteFile& deletes : delete_files_) files.push_back(deletes.file);
}

absl::Status HistoryFiles::Store(Connection& db, NewSnapshot& snapshot, const Table& table) const {
  for (size_t i = 0; i < files_.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t id, ListRewritten(db, snapshot, table, {files_[i]}, 0, 0));
    HEADRACE_RETURN_IF_ERROR(StoreDeleteFile(db, snapshot, table, id, -1, delete_files_[i]).status());
    // Not at the last delete itself, or DuckDB's change feed would count the file's end as more deletes.
    HEADRACE_RETURN_IF_ERROR(EndDataFile(db, table.id, id, delete_files_[i].last_snapshot + 1));
    HEADRACE_RETURN_IF_ERROR(AddFileBytes(db, table, -files_[i].bytes));
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
