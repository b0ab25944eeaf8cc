#include "lake/compact/flush.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/catalog/alter.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/compact/sorted_files.h"
#include "lake/keys/buckets.h"
#include "lake/read/inlined_rows.h"
#include "lake/write/delete_file.h"

namespace headrace::lake {
namespace {

// Commits wait while a flush removes its rows from the catalog, so each of its transactions takes only so
// many.
constexpr int64_t kMaxFlushedRows = 65536;
constexpr int64_t kMaxFlushedBytes = int64_t{32} << 20;

// The oldest rows of one SQL table.
struct FlushSlice {
  bool restates = true;  // If not, it has only live rows.
  int64_t snapshot = 0;  // At which they were read.
  Table table;
  InlinedTable source;
  Columns columns;
  InlinedRows rows;  // No batch if there are none.
};

// What a flush has written.
struct Flushed {
  std::vector<DataFile> files;
  std::vector<BatchPtr> rows;            // Of each of those.
  std::vector<size_t> run_ends;          // Each tablet's files are one run.
  std::map<size_t, DeleteFile> deletes;  // By the place of their data file.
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
        const bool any, db.Any(absl::StrCat("SELECT 1 FROM ", source.sql_name, " WHERE begin_snapshot <= ?",
                                            slice.restates ? "" : " AND end_snapshot IS NULL", " LIMIT 1"),
                               {last_snapshot}));
    if (!any) continue;
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, slice.table, slice.snapshot));
    slice.source = source;
    HEADRACE_ASSIGN_OR_RETURN(slice.columns, source.ReadColumns(db));
    const std::optional<int64_t> live_at = slice.restates ? std::nullopt : std::optional(slice.snapshot);
    HEADRACE_ASSIGN_OR_RETURN(slice.rows,
                              ReadInlined(db, source, slice.columns, live_at, 0, kMaxFlushedRows, max_bytes));
    break;
  }
  return absl::OkStatus();
}

absl::Status WriteFlushedRun(const FlushSlice& slice, const SortedWrite& write, const BatchPtr& rows,
                             Staging& staging, Flushed& flushed) {
  // Sorted here, since the deletes need to know where each row lands.
  HEADRACE_ASSIGN_OR_RETURN(const auto sorted, Block::Sort({&rows, 1}, KeyFor(write.columns, write.sort)));
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles data, WriteSorted(write, {{SourceOf(sorted->rows), true}}, staging));
  if (CountRows(data.files) != rows->num_rows())
    return absl::InternalError("a flush changed the number of rows");
  int64_t offset = 0;
  for (DataFile& file : data.files) {
    WidenBounds(slice.columns, slice.table, file);
    const BatchPtr own = sorted->rows->Slice(std::exchange(offset, offset + file.rows), file.rows);
    const arrow::Int64Array ends(own->column_data().back());
    DeleteHistory deletes;
    for (uint32_t row = 0; row < ends.length(); ++row) {
      if (ends.IsValid(row)) deletes.Append(row, ends.Value(row));
    }
    if (!deletes.empty()) {
      const std::string path = staging.store().Absolute(slice.table.folder + file.name);
      HEADRACE_ASSIGN_OR_RETURN(flushed.deletes[flushed.files.size()],
                                WriteDeleteFile(path, deletes, write.options, staging));
    }
    flushed.files.push_back(std::move(file));
    flushed.rows.push_back(own);
  }
  flushed.run_ends.push_back(flushed.files.size());
  return absl::OkStatus();
}

// Turns the ends that publishes have given to rows of the slice since it was read into inlined deletes. All
// are later than those in its delete files, as DuckDB needs them to be. Returns how many there were.
absl::StatusOr<int64_t> CarryOverEnds(Connection& db, const NewSnapshot& snapshot, const FlushSlice& slice,
                                      const Flushed& flushed) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows ended, db.Query("SELECT row_id, begin_snapshot, end_snapshot FROM " + slice.source.sql_name +
                                     " WHERE begin_snapshot <= ?1 AND end_snapshot > ?1",
                                 {slice.snapshot}));
  // By id and beginning, since a row that DuckDB has updated keeps its id.
  std::map<std::pair<int64_t, int64_t>, int64_t> ends;
  for (const Row& row : ended) ends[{row[0].integer(), row[1].integer()}] = row[2].integer();
  int64_t count = 0;
  for (int64_t i = 0; !ends.empty() && i < std::ssize(flushed.rows); ++i) {
    const auto* ids = flushed.rows[i]->column_data()[slice.columns.size()]->GetValues<int64_t>(1);
    const auto* begins = flushed.rows[i]->column_data()[slice.columns.size() + 1]->GetValues<int64_t>(1);
    std::vector<InlinedDelete> deletes;
    for (int64_t position = 0; position < flushed.rows[i]->num_rows(); ++position) {
      const auto end = ends.find({ids[position], begins[position]});
      if (end != ends.end()) deletes.push_back({position, slice.restates ? end->second : snapshot.id()});
    }
    count += std::ssize(deletes);
    HEADRACE_RETURN_IF_ERROR(InlineDeletes(db, slice.table.id, snapshot.next_file_id() + i, deletes));
  }
  return count;
}

// Overtaken unless they are as they were read, but for the `carried` ones that have been ended since.
absl::Status RetireFlushedRows(Connection& db, const NewSnapshot& snapshot, const FlushSlice& slice,
                               int64_t carried) {
  // SQLite uses the numbers of removed rows again, but only for rows of later snapshots.
  const std::string in_slice =
      absl::StrCat(" WHERE ", PlaceColumn(slice.columns, db.dialect()), " <= ?2 AND begin_snapshot <= ?1");
  int64_t expected = slice.rows.batch->num_rows();
  if (slice.restates) {
    const char* unchanged = slice.table.key ? "" : " AND coalesce(end_snapshot, 0) <= ?1";
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("DELETE FROM ", slice.source.sql_name, in_slice, unchanged),
                                    {slice.snapshot, slice.rows.last_place}));
  } else {
    expected -= carried;
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("UPDATE ", slice.source.sql_name, " SET end_snapshot = ?3",
                                                 in_slice, " AND end_snapshot IS NULL"),
                                    {slice.snapshot, slice.rows.last_place, snapshot.id()}));
  }
  return db.changes() == expected ? absl::OkStatus() : Overtaken();
}

absl::Status ListFlushed(Connection& db, NewSnapshot& snapshot, const FlushSlice& slice,
                         const Flushed& flushed) {
  const Table& table = slice.table;
  const int64_t first_id = snapshot.next_file_id();
  HEADRACE_ASSIGN_OR_RETURN(const int64_t carried,
                            table.key ? CarryOverEnds(db, snapshot, slice, flushed) : 0);
  HEADRACE_RETURN_IF_ERROR(RetireFlushedRows(db, snapshot, slice, carried));
  HEADRACE_RETURN_IF_ERROR(HideOrShowSortOrder(db, &snapshot, table.id));
  snapshot.Note(absl::StrCat("inline_flush:", table.id));
  size_t start = 0;
  for (const size_t end : flushed.run_ends) {
    const auto run = std::span(flushed.files).subspan(start, end - start);
    HEADRACE_RETURN_IF_ERROR(
        ListRewritten(db, snapshot, table, {run.begin(), run.end()}, snapshot.id(), 0).status());
    start = end;
  }
  for (const auto& [place, deletes] : flushed.deletes) {
    const int64_t data_file_id = first_id + static_cast<int64_t>(place);
    HEADRACE_RETURN_IF_ERROR(StoreDeleteFile(db, snapshot, table, data_file_id, -1, deletes).status());
  }
  return absl::OkStatus();
}

absl::Status FlushOneSlice(const Maintenance& maintenance, const FlushSlice& slice, RewriteResult& result) {
  if (slice.restates) HEADRACE_RETURN_IF_ERROR(maintenance.WaitForReaders());
  const Table& table = slice.table;
  const RewriteOptions& options = maintenance.options;
  SortedWrite write = {.columns = slice.columns,
                       .kept = FirstColumns(slice.columns.size() + (slice.restates ? 2 : 1)),
                       .sort = ResolveSort(table.sort, table.columns).value_or(SortColumns()),
                       .limits = SortLimits::For(options.memory_bytes, options.threads),
                       .stop = options.stop};
  write.columns.insert(write.columns.end(), {RowIdColumn(), SnapshotColumn(), EndSnapshotColumn()});
  HEADRACE_ASSIGN_OR_RETURN(write.options, FileOptions::From(table.options));
  std::vector<BatchPtr> tablets = {slice.rows.batch};
  if (table.key) {
    HEADRACE_ASSIGN_OR_RETURN(tablets, SplitByTablet(*table.key, slice.columns, slice.rows.batch));
  }
  Staging staging(maintenance.store);
  Flushed flushed;
  for (int i = 0; i < std::ssize(tablets); ++i) {
    if (table.key) write.tablet = Tablet{table.key->partition_id, i};
    if (tablets[i]) HEADRACE_RETURN_IF_ERROR(WriteFlushedRun(slice, write, tablets[i], staging, flushed));
  }
  std::vector<DataFile> all = flushed.files;
  for (const auto& [place, deletes] : flushed.deletes) all.push_back(deletes.file);

  HEADRACE_RETURN_IF_ERROR(maintenance.Retry(slice.restates, [&] {
    const std::shared_ptr<void> turn = maintenance.TakeTurn(table);
    return CommitRewrite(table, staging, all, slice.restates, [&](Connection& db, NewSnapshot& snapshot) {
      return ListFlushed(db, snapshot, slice, flushed);
    });
  }));
  result.rows_flushed += slice.rows.batch->num_rows();
  result.files_written += flushed.files.size();
  for (const DataFile& file : flushed.files) result.bytes_written += file.bytes;
  return absl::OkStatus();
}

}  // namespace

absl::Status FlushTable(Store& store, const TableName& name, const RewriteOptions& options,
                        RewriteResult& result, const Timeouts& timeouts) {
  const Maintenance maintenance = {store, options, timeouts};
  // Rows are held as SQLite's cells, as columns, and sorted.
  const auto max_bytes = static_cast<int64_t>(std::min<size_t>(options.memory_bytes / 4, kMaxFlushedBytes));
  std::optional<int64_t> last_snapshot;
  bool restates = true;
  for (bool done = false; !done;) {
    const absl::Status status = RetryIfOvertaken([&]() -> absl::Status {
      FlushSlice slice = {.restates = restates};
      HEADRACE_RETURN_IF_ERROR(store.catalog.Read(
          [&](Connection& db) { return ReadFlushSlice(db, name, max_bytes, last_snapshot, slice); }));
      done = !slice.rows.batch || slice.rows.batch->num_rows() == 0;
      return done ? absl::OkStatus() : FlushOneSlice(maintenance, slice, result);
    });
    if (!restates || !maintenance.IsReadersFault(status)) HEADRACE_RETURN_IF_ERROR(status);
    if (!status.ok()) restates = false;
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
