#include "lake/upkeep/flush.h"

#include <algorithm>

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/catalog/alter.h"
#include "lake/files/delete_file.h"
#include "lake/files/sorted_files.h"
#include "lake/read/inlined_rows.h"
#include "lake/upkeep/maintenance.h"

namespace headrace::lake {
namespace {

// Commits wait while a flush removes its rows from the catalog, so each of its transactions takes only so
// many.
constexpr int64_t kMaxFlushedRows = 65536;
constexpr int64_t kMaxFlushedBytes = int64_t{32} << 20;

// The oldest rows of one SQL table.
struct FlushSlice {
  bool restates = true;  // Whether the flush restates history. If not, the slice has only live rows.
  int64_t snapshot = 0;  // The snapshot at which the rows were read.
  Table table;
  InlinedTable source;
  Columns columns;
  InlinedRows rows;  // No batch if there are none.
};

// The files of one partition.
struct FlushedRun {
  AddedRun run;
  std::vector<BatchPtr> rows;  // Of each file.
};

// `last_snapshot` is set by the first call, so that a flush ends however fast rows keep coming.
absl::Status ReadFlushSlice(Connection& db, const TableName& name, int64_t max_bytes,
                            std::optional<int64_t>& last_snapshot, FlushSlice& slice) {
  HEADRACE_ASSIGN_OR_RETURN(slice.snapshot, ResolveSnapshot(db));
  HEADRACE_ASSIGN_OR_RETURN(slice.table, GetTable(db, name));
  last_snapshot = last_snapshot.value_or(slice.snapshot);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> sources, ListInlinedTables(db, slice.table.id));
  for (const InlinedTable& source : sources) {
    const std::optional<int64_t> live_at = slice.restates ? std::nullopt : std::optional(slice.snapshot);
    HEADRACE_ASSIGN_OR_RETURN(const bool any, source.HasRows(db, *last_snapshot, live_at));
    if (!any) continue;
    HEADRACE_RETURN_IF_ERROR(CheckWritable(slice.table));
    slice.source = source;
    HEADRACE_ASSIGN_OR_RETURN(slice.columns, source.ReadColumns(db));
    HEADRACE_ASSIGN_OR_RETURN(slice.rows,
                              ReadInlined(db, source, slice.columns, live_at, 0, kMaxFlushedRows, max_bytes));
    break;
  }
  return absl::OkStatus();
}

absl::Status WriteFlushedRun(const FlushSlice& slice, const SortedWrite& write, const BatchPtr& rows,
                             Staging& staging, FlushedRun& flushed) {
  // Sort here, and not in WriteSorted, since the deletes need to know where each row lands.
  HEADRACE_ASSIGN_OR_RETURN(const BatchPtr sorted, InWrittenOrder(write, rows));
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles data, WriteSorted(write, {{SourceOf(sorted), true}}, staging));
  if (CountRows(data.files) != rows->num_rows())
    return absl::InternalError("a flush changed the number of rows");
  int64_t offset = 0;
  for (DataFile& file : data.files) {
    WidenBounds(slice.columns, slice.table, file);
    const BatchPtr own = sorted->Slice(offset, file.rows);
    offset += file.rows;
    const arrow::Int64Array ends(own->column_data().back());
    DeleteHistory deletes;
    for (uint32_t row = 0; row < ends.length(); ++row) {
      if (ends.IsValid(row)) deletes.Append(row, ends.Value(row));
    }
    AddedFile& added = flushed.run.files.emplace_back(AddedFile{file});
    if (!deletes.empty()) {
      const std::string path = staging.store().Absolute(slice.table.folder + file.name);
      HEADRACE_ASSIGN_OR_RETURN(added.deletes.file, WriteDeleteFile(path, deletes, write.options, staging));
    }
    flushed.rows.push_back(own);
  }
  return absl::OkStatus();
}

// Publishes may have ended some of a file's rows since the flush read them. Returns those as inlined deletes.
// All are later than the deletes in the file's delete file, as DuckDB needs them to be.
std::vector<InlinedDelete> CarryOverEnds(const FlushSlice& slice, const arrow::RecordBatch& rows,
                                         const InlinedTable::Ends& ends, int64_t snapshot) {
  const auto* ids = rows.column_data()[slice.columns.size()]->GetValues<int64_t>(1);
  const auto* begins = rows.column_data()[slice.columns.size() + 1]->GetValues<int64_t>(1);
  std::vector<InlinedDelete> deletes;
  for (int64_t position = 0; !ends.empty() && position < rows.num_rows(); ++position) {
    const auto end = ends.find({ids[position], begins[position]});
    if (end != ends.end()) deletes.push_back({position, slice.restates ? end->second : snapshot});
  }
  return deletes;
}

absl::Status FillFlushEdit(Connection& db, int64_t snapshot, const FlushSlice& slice,
                           const std::vector<FlushedRun>& runs, TableEdit& edit) {
  InlinedTable::Ends ends;
  if (slice.table.key) {
    HEADRACE_ASSIGN_OR_RETURN(ends, slice.source.ReadEndsAfter(db, slice.snapshot));
  }
  edit.flushed_rows = {slice.source,          slice.columns,  slice.snapshot,
                       slice.rows.last_place, slice.restates, slice.rows.batch->num_rows()};
  for (const FlushedRun& flushed : runs) {
    AddedRun& run = edit.added_runs.emplace_back(flushed.run);
    run.moved_from = {.begin_snapshot = snapshot};
    for (size_t i = 0; i < run.files.size(); ++i) {
      run.files[i].deletes.inlined = CarryOverEnds(slice, *flushed.rows[i], ends, snapshot);
      // RetireFlushedRows will not find the rows that have ended already.
      if (!slice.restates) edit.flushed_rows->expected -= std::ssize(run.files[i].deletes.inlined);
    }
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
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<PartitionRows> parts,
                            SplitByPartition(table.partitioning, table.columns, slice.rows.batch));
  Staging staging(maintenance.store);
  std::vector<FlushedRun> runs;
  for (const PartitionRows& part : parts) {
    write.partition = part.partition;
    HEADRACE_RETURN_IF_ERROR(WriteFlushedRun(slice, write, part.rows, staging, runs.emplace_back()));
  }
  const auto fill = [&](Connection& db, int64_t snapshot, TableEdit& edit) {
    return FillFlushEdit(db, snapshot, slice, runs, edit);
  };
  HEADRACE_RETURN_IF_ERROR(maintenance.Commit(table, staging, slice.restates, fill));
  result.rows_flushed += slice.rows.batch->num_rows();
  for (const FlushedRun& flushed : runs) {
    result.files_written += flushed.run.files.size();
    for (const AddedFile& added : flushed.run.files) result.bytes_written += added.file.bytes;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FlushTable(OpenLake& store, const TableName& name, const RewriteOptions& options,
                        RewriteResult& result, const Timeouts& timeouts) {
  const Maintenance maintenance = {store, options, timeouts};
  // Read a quarter of the memory at most, since rows are held three times: as SQLite's cells, as columns, and
  // sorted.
  const auto max_bytes = static_cast<int64_t>(std::min<size_t>(options.memory_bytes / 4, kMaxFlushedBytes));
  std::optional<int64_t> last_snapshot;
  bool restates = true;
  for (bool done = false; !done;) {
    const absl::Status status = RetryOnConflict([&]() -> absl::Status {
      FlushSlice slice = {.restates = restates};
      HEADRACE_RETURN_IF_ERROR(store.catalog.Read(
          [&](Connection& db) { return ReadFlushSlice(db, name, max_bytes, last_snapshot, slice); }));
      done = !slice.rows.batch || slice.rows.batch->num_rows() == 0;
      return done ? absl::OkStatus() : FlushOneSlice(maintenance, slice, result);
    });
    if (!restates || !maintenance.IsObstructedByReaders(status)) HEADRACE_RETURN_IF_ERROR(status);
    if (!status.ok()) restates = false;
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
