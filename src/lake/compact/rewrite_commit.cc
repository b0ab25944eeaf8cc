#include "lake/compact/rewrite_commit.h"

#include <algorithm>

#include "base/status.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/keys/publisher.h"

namespace headrace::lake {
namespace {

constexpr int kRewriteAttempts = 5;

// The lowest and the highest value of one of DuckLake's own columns, if the file has it.
std::optional<std::pair<int64_t, int64_t>> RangeOfField(const DataFile& file, int64_t field_id) {
  const auto stats = std::ranges::find(file.columns, field_id, &ColumnStats::column_id);
  if (stats == file.columns.end()) return std::nullopt;
  return std::pair<int64_t, int64_t>(std::stoll(stats->min.value()), std::stoll(stats->max.value()));
}

}  // namespace

absl::Status Overtaken() {
  return ConflictError("another writer kept changing the rows that were being rewritten; try again");
}

absl::Status Maintenance::WaitForReaders() const {
  return lake::WaitForReaders(store.catalog, timeouts, options.stop);
}

absl::Status Maintenance::Retry(bool restates, const std::function<absl::Status()>& attempt) const {
  return RetryIfObstructed(store.catalog, restates, timeouts, options.stop, attempt);
}

bool Maintenance::IsReadersFault(const absl::Status& status) const {
  return IsObstructed(status) && store.catalog.dialect() == Dialect::kSqlite;
}

std::shared_ptr<void> Maintenance::TakeTurn(const Table& table) const {
  return table.key ? store.publisher->TakeTurn(table.id) : nullptr;
}

absl::Status CommitStaged(const std::string& table_folder, Staging& staging, const Catalog::Body& body) {
  absl::Status status = staging.Write([&](Connection& db) {
    HEADRACE_RETURN_IF_ERROR(staging.NoteTableFolder(db, table_folder, /*durable=*/false));
    return body(db);
  });
  status.ok() ? staging.Finish() : staging.Discard();
  return status;
}

absl::Status CommitRewrite(const Table& table, Staging& staging, const std::vector<DataFile>& files,
                           bool restates,
                           const std::function<absl::Status(Connection&, NewSnapshot&)>& body) {
  const auto transact = [&](Connection& db) -> absl::Status {
    if (restates) HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
    HEADRACE_RETURN_IF_ERROR(staging.NoteTableFolder(db, table.folder, /*durable=*/false));
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    snapshot.Describe("maintenance, which changes no row");
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> now, FindTable(db, table.name, snapshot.id()));
    if (!now || now->id != table.id || SignatureOf(now->columns) != SignatureOf(table.columns))
      return Overtaken();
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, *now, snapshot.id()));
    if (table.key) HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db, table.id));
    HEADRACE_RETURN_IF_ERROR(body(db, snapshot));
    HEADRACE_ASSIGN_OR_RETURN(const int64_t newest, snapshot.Store(db));
    if (table.key) HEADRACE_RETURN_IF_ERROR(NoteOwnSnapshot(db, table.id, newest));
    return PublishFiles(staging.store(), staging.id(), table.folder, files);
  };
  absl::Status status = staging.Write(transact, /*backs_off=*/true);
  if (!IsObstructed(status)) status.ok() ? staging.Finish() : staging.Discard();
  return status;
}

absl::StatusOr<int64_t> ListRewritten(Connection& db, NewSnapshot& snapshot, const Table& table,
                                      const std::vector<DataFile>& files, int64_t begin_snapshot,
                                      int64_t first_row_id) {
  std::optional<int64_t> run_id;
  int64_t bytes = 0;
  for (const DataFile& file : files) {
    const int64_t id = snapshot.TakeFileId();
    run_id = run_id.value_or(id);
    const auto [low, high] =
        RangeOfField(file, kRowIdField).value_or(std::pair(first_row_id, first_row_id + file.rows - 1));
    FilePlacement placement = {begin_snapshot};
    if (const auto snapshots = RangeOfField(file, kSnapshotField))
      placement = {snapshots->first, snapshots->second};
    // Only where it is true: DuckDB merges files that seem to follow each other without keeping their row
    // ids.
    if (file.sorted_by.empty() && high - low + 1 == file.rows) placement.row_id_start = low;
    HEADRACE_RETURN_IF_ERROR(
        InsertDataFile(db, id, table.id, file, placement, {low, high, file.sorted_by, *run_id}));
    first_row_id += file.rows;
    bytes += file.bytes;
  }
  HEADRACE_RETURN_IF_ERROR(AddFileBytes(db, table, bytes));
  return run_id.value_or(0);
}

absl::Status AddFileBytes(Connection& db, const Table& table, int64_t bytes) {
  return db.Run(
      "UPDATE ducklake_table_stats SET file_size_bytes = CASE WHEN file_size_bytes + ?1 > 0 THEN "
      "file_size_bytes + ?1 ELSE 0 END WHERE table_id = ?2",
      {bytes, table.id});
}

absl::Status RetryIfOvertaken(const std::function<absl::Status()>& work) {
  for (int attempt = 1;; ++attempt) {
    absl::Status status = CatchExceptions("the lake", work);
    if (!IsConflict(status) || attempt == kRewriteAttempts) return status;
  }
}

}  // namespace headrace::lake
