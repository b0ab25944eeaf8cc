#include "lake/compact/flush.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "lake/catalog/alter.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/compact/sorted_files.h"
#include "lake/read/inlined_rows.h"

namespace headrace::lake {
namespace {

// Commits wait while a flush removes its rows from the catalog, so each of its transactions takes only so
// many.
constexpr int64_t kMaxFlushedRows = 65536;
constexpr int64_t kMaxFlushedBytes = int64_t{32} << 20;
constexpr int64_t kDeletePathField = 2147483646;
constexpr int64_t kDeletePositionField = 2147483645;

// The oldest rows of one SQL table, deleted ones too.
struct FlushSlice {
  int64_t snapshot = 0;  // At which they were read.
  Table table;
  InlinedTable source;
  Columns columns;
  InlinedRows rows;  // No batch if there are none.
};

struct FlushedDeletes {
  size_t data_file = 0;
  DataFile file;
  int64_t first_snapshot = 0;
  int64_t last_snapshot = 0;
};

// `last_snapshot` is set by the first call, so that a flush ends however fast rows keep coming.
absl::Status ReadFlushSlice(Connection& db, const TableName& name, int64_t max_bytes,
                            std::optional<int64_t>& last_snapshot, FlushSlice& slice) {
  HEADRACE_ASSIGN_OR_RETURN(slice.snapshot, ResolveSnapshot(db));
  HEADRACE_ASSIGN_OR_RETURN(slice.table, GetTable(db, name));
  last_snapshot = last_snapshot.value_or(slice.snapshot);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> sources, ListInlinedTables(db, slice.table.id));
  for (const InlinedTable& source : sources) {
    HEADRACE_ASSIGN_OR_RETURN(
        const bool any,
        db.Any("SELECT 1 FROM " + source.sql_name + " WHERE begin_snapshot <= ? LIMIT 1", {last_snapshot}));
    if (!any) continue;
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, slice.table, slice.snapshot));
    slice.source = source;
    HEADRACE_ASSIGN_OR_RETURN(slice.columns, source.ReadColumns(db));
    HEADRACE_ASSIGN_OR_RETURN(
        slice.rows, ReadInlined(db, source, slice.columns, std::nullopt, 0, kMaxFlushedRows, max_bytes));
    break;
  }
  return absl::OkStatus();
}

// Writes the delete file for the rows of `file`, if any are deleted. `ends` has the snapshot that ended each.
absl::StatusOr<std::optional<FlushedDeletes>> WriteFlushedDeletes(const SortedWrite& data,
                                                                  const std::string& data_path,
                                                                  const arrow::Array& ends,
                                                                  Staging& staging) {
  std::vector<int64_t> positions;
  std::vector<int64_t> snapshots;
  for (int64_t row = 0; row < ends.length(); ++row) {
    if (ends.IsNull(row)) continue;
    positions.push_back(row);
    snapshots.push_back(ends.data()->GetValues<int64_t>(1)[row]);
  }
  if (positions.empty()) return std::nullopt;
  const int64_t count = std::ssize(positions);
  const auto [first, last] = std::ranges::minmax(snapshots);
  SortedWrite write = {.columns = {{kDeletePathField, "file_path", "varchar"},
                                   {kDeletePositionField, "pos", "int64"},
                                   SnapshotColumn()},
                       .kept = FirstColumns(first == last ? 2 : 3),
                       .sort = {{kDeletePositionField}},
                       .options = {.target_file_bytes = INT64_MAX, .compression = data.options.compression},
                       .limits = data.limits};
  write.limits.held_bytes = int64_t{1} << 40;  // It must be one file.
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ArrowSchemaOf(write.columns, FieldUse::kReading));
  HEADRACE_ASSIGN_OR_RETURN(const auto paths,
                            FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(data_path), count)));
  const BatchPtr rows = arrow::RecordBatch::Make(
      schema, count,
      {paths, std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(positions))),
       std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(snapshots)))});
  HEADRACE_ASSIGN_OR_RETURN(const SortedFiles written, WriteSorted(write, {{SourceOf(rows), true}}, staging));
  if (written.files.size() != 1)
    return absl::InternalError("the deletes of one file did not fit in one file");
  return FlushedDeletes{0, written.files[0], first, last};
}

absl::Status RemoveFlushedRows(Connection& db, const FlushSlice& slice) {
  // SQLite uses the numbers of removed rows again, but only for rows of later snapshots.
  HEADRACE_RETURN_IF_ERROR(db.Run(
      absl::StrCat("DELETE FROM ", slice.source.sql_name, " WHERE ", PlaceColumn(slice.columns, db.dialect()),
                   " <= ?2 AND begin_snapshot <= ?1 AND coalesce(end_snapshot, 0) <= ?1"),
      {slice.snapshot, slice.rows.last_place}));
  return db.changes() == slice.rows.batch->num_rows() ? absl::OkStatus() : Overtaken();
}

// Rows are flushed in the types that they were inlined with, and their bounds are read in today's.
void WidenBounds(const FlushSlice& slice, DataFile& file) {
  const auto has = [](const Columns& columns, int64_t id, std::string_view type) {
    return std::ranges::any_of(columns,
                               [&](const Column& column) { return column.id == id && column.type == type; });
  };
  for (ColumnStats& stats : file.columns) {
    if (!has(slice.columns, stats.column_id, "float32") ||
        !has(slice.table.columns, stats.column_id, "float64"))
      continue;
    stats.min = RespellAsDouble(stats.min).optional_text();
    stats.max = RespellAsDouble(stats.max).optional_text();
  }
}

absl::Status FlushOneSlice(Store& store, const FlushSlice& slice, const RewriteOptions& options,
                           RewriteResult& result) {
  const Table& table = slice.table;
  SortedWrite write = {.columns = slice.columns,
                       .kept = FirstColumns(slice.columns.size() + 2),
                       .sort = ResolveSort(table.sort, table.columns).value_or(SortColumns()),
                       .limits = SortLimits::For(options.memory_bytes, options.threads),
                       .stop = options.stop};
  write.columns.insert(write.columns.end(), {RowIdColumn(), SnapshotColumn(), EndSnapshotColumn()});
  HEADRACE_ASSIGN_OR_RETURN(write.options, FileOptions::From(table.options));
  // Sorted here, since the deletes need to know where each row lands.
  HEADRACE_ASSIGN_OR_RETURN(const auto sorted,
                            Block::Sort({&slice.rows.batch, 1}, KeyFor(write.columns, write.sort)));
  Staging staging(store);
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles data, WriteSorted(write, {{SourceOf(sorted->rows), true}}, staging));
  for (DataFile& file : data.files) WidenBounds(slice, file);

  std::vector<DataFile> all = data.files;
  std::vector<FlushedDeletes> deletes;
  int64_t rows = 0;
  for (size_t i = 0; i < data.files.size(); rows += data.files[i++].rows) {
    const auto ends = sorted->rows->columns().back()->Slice(rows, data.files[i].rows);
    HEADRACE_ASSIGN_OR_RETURN(
        auto written,
        WriteFlushedDeletes(write, store.Absolute(table.folder + data.files[i].name), *ends, staging));
    if (!written) continue;
    written->data_file = i;
    all.push_back(written->file);
    deletes.push_back(*std::move(written));
  }
  if (rows != slice.rows.batch->num_rows()) return absl::InternalError("a flush changed the number of rows");

  HEADRACE_RETURN_IF_ERROR(
      CommitRewrite(store, table, staging, all, [&](Connection& db, NewSnapshot& snapshot) -> absl::Status {
        HEADRACE_RETURN_IF_ERROR(RemoveFlushedRows(db, slice));
        snapshot.Note(absl::StrCat("inline_flush:", table.id));
        HEADRACE_ASSIGN_OR_RETURN(const int64_t first_id,
                                  ListRewritten(db, snapshot, table, data.files, 0, 0));
        for (const FlushedDeletes& d : deletes) {
          HEADRACE_RETURN_IF_ERROR(db.Run(
              "INSERT INTO ducklake_delete_file VALUES (?, ?, ?, NULL, ?, ?, TRUE, 'parquet', ?, ?, ?, NULL, "
              "?)",
              {snapshot.TakeFileId(), table.id, d.first_snapshot,
               first_id + static_cast<int64_t>(d.data_file), d.file.name, d.file.rows, d.file.bytes,
               d.file.footer_bytes, d.last_snapshot > d.first_snapshot ? Value(d.last_snapshot) : Value()}));
        }
        return absl::OkStatus();
      }));
  result.rows_flushed += rows;
  result.files_written += data.files.size();
  for (const DataFile& file : data.files) result.bytes_written += file.bytes;
  return absl::OkStatus();
}

}  // namespace

absl::Status FlushTable(Store& store, const TableName& name, const RewriteOptions& options,
                        RewriteResult& result) {
  // Rows are held as SQLite's cells, as columns, and sorted.
  const auto max_bytes = static_cast<int64_t>(std::min<size_t>(options.memory_bytes / 4, kMaxFlushedBytes));
  std::optional<int64_t> last_snapshot;
  for (bool done = false; !done;) {
    HEADRACE_RETURN_IF_ERROR(RetryIfOvertaken([&]() -> absl::Status {
      FlushSlice slice;
      HEADRACE_RETURN_IF_ERROR(store.catalog.Read(
          [&](Connection& db) { return ReadFlushSlice(db, name, max_bytes, last_snapshot, slice); }));
      done = !slice.rows.batch || slice.rows.batch->num_rows() == 0;
      return done ? absl::OkStatus() : FlushOneSlice(store, slice, options, result);
    }));
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
