#include "lake/catalog/expiry.h"

#include <algorithm>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/status.h"
#include "lake/catalog/files.h"
#include "lake/catalog/format.h"
#include "lake/catalog/guessed_columns.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/kept_labels.h"
#include "lake/catalog/keys.h"
#include "lake/catalog/obstruction.h"
#include "lake/catalog/positions.h"

namespace headrace::lake {
namespace {

constexpr int64_t kSnapshotsAtOnce = 5000;
constexpr size_t kEndedFilesAtOnce = 500;

// Schedules files that had ended by `oldest`. Returns whether there may be more.
absl::StatusOr<bool> ScheduleEndedFiles(Connection& db, int64_t oldest) {
  HEADRACE_ASSIGN_OR_RETURN(const auto folders, AllTableFolders(db));
  HEADRACE_ASSIGN_OR_RETURN(const Rows files,
                            db.Query("SELECT delete_file_id, table_id, path, path_is_relative, 0 FROM "
                                     "ducklake_delete_file WHERE end_snapshot <= ?1 "
                                     "OR data_file_id IN (SELECT data_file_id FROM ducklake_data_file WHERE "
                                     "end_snapshot <= ?1) UNION ALL "
                                     "SELECT data_file_id, table_id, path, path_is_relative, 1 FROM "
                                     "ducklake_data_file WHERE end_snapshot <= ?1 "
                                     "ORDER BY 5 LIMIT ?2",
                                     {oldest, kEndedFilesAtOnce}));
  if (!files.empty()) HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
  std::set<int64_t> tables;
  for (const Row& row : files) {
    const auto folder = folders.find(row[1].integer());
    if (folder == folders.end())
      return absl::DataLossError("the catalog lists a file without its table: " + row[2].text());
    tables.insert(folder->first);
    const std::string path = JoinPath(folder->second, row[2], row[3]);
    if (row[4].integer() != 0) {
      HEADRACE_RETURN_IF_ERROR(ForgetDataFile(db, row[0].integer(), path));
    } else {
      HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM ducklake_delete_file WHERE delete_file_id = ?", {row[0]}));
      HEADRACE_RETURN_IF_ERROR(ScheduleDeletion(db, row[0].integer(), path));
    }
  }
  for (const int64_t table_id : tables) {
    const std::string deletes = InlinedDeletesTable(table_id);
    HEADRACE_ASSIGN_OR_RETURN(const bool has_deletes, db.HasTable(deletes));
    if (!has_deletes) continue;
    HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM " + deletes +
                                    " WHERE file_id NOT IN (SELECT data_file_id FROM ducklake_data_file)"));
  }
  return files.size() == kEndedFilesAtOnce;
}

absl::Status ForgetDroppedTable(Connection& db, int64_t id) {
  HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
  HEADRACE_RETURN_IF_ERROR(ForgetPrimaryKey(db, id));
  HEADRACE_RETURN_IF_ERROR(ForgetKeptLabels(db, id));
  HEADRACE_RETURN_IF_ERROR(ForgetPositions(db, id));
  HEADRACE_RETURN_IF_ERROR(ForgetGuessedColumns(db, id));
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> inlined, ListInlinedTables(db, id));
  for (const InlinedTable& part : inlined)
    HEADRACE_RETURN_IF_ERROR(db.Run("DROP TABLE IF EXISTS " + part.sql_name));
  HEADRACE_RETURN_IF_ERROR(db.Run("DROP TABLE IF EXISTS " + InlinedDeletesTable(id)));
  for (const std::string_view part :
       {"table", "column", "column_tag", "table_stats", "table_column_stats", "partition_info",
        "partition_column", "sort_info", "sort_expression", "schema_versions", "inlined_data_tables"}) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run(absl::StrCat("DELETE FROM ducklake_", part, " WHERE table_id = ?"), {id}));
  }
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM ducklake_tag WHERE object_id = ?", {id}));
  return db.Run("DELETE FROM ducklake_metadata WHERE scope = 'table' AND scope_id = ?", {id});
}

}  // namespace

absl::StatusOr<bool> RemoveOldSnapshots(Connection& db, absl::Time cutoff, int64_t& removed) {
  int64_t oldest_kept = 0;
  const Cell limit[] = {Cell::Integer(kSnapshotsAtOnce)};
  HEADRACE_RETURN_IF_ERROR(db.Each(
      "SELECT snapshot_id, snapshot_time FROM ducklake_snapshot ORDER BY 1 LIMIT ?", limit, [&](Cells row) {
        if (ParseCatalogTime(row[1].bytes) > cutoff) return false;
        oldest_kept = row[0].integer;
        return true;
      }));
  // For another program's inlined rows, a snapshot may be the only record of which columns they were written
  // for. So copy that to ducklake_schema_versions before the snapshot goes.
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO ducklake_schema_versions SELECT min(snapshot_id), i.schema_version, i.table_id "
      "FROM ducklake_inlined_data_tables i JOIN ducklake_snapshot s ON s.schema_version = i.schema_version "
      "WHERE snapshot_id < ? AND NOT EXISTS (SELECT 1 FROM ducklake_schema_versions v "
      "WHERE v.table_id = i.table_id AND v.schema_version = i.schema_version) GROUP BY 2, 3",
      {oldest_kept}));
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM ducklake_snapshot WHERE snapshot_id < ?", {oldest_kept}));
  removed = db.changes();
  if (removed > 0) HEADRACE_RETURN_IF_ERROR(ExpirePositions(db));
  return removed == kSnapshotsAtOnce - 1;
}

absl::StatusOr<bool> RemoveOldNotes(Connection& db, absl::Duration grace) {
  // This setting holds "SNAPSHOT TIME": all snapshots below that one had expired by that time.
  constexpr char kSetting[] = "expired";
  HEADRACE_ASSIGN_OR_RETURN(const int64_t oldest, OldestSnapshot(db));
  HEADRACE_ASSIGN_OR_RETURN(const int64_t first_note,
                            db.Number("SELECT min(snapshot_id) FROM ducklake_snapshot_changes"));
  if (first_note >= oldest) return false;
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> setting, OwnSetting(db, kSetting));
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(setting.value_or(""), absl::MaxSplits(' ', 1));
  int64_t expired_below = 0;
  if (!absl::SimpleAtoi(parts.first, &expired_below) || expired_below <= first_note) {
    HEADRACE_RETURN_IF_ERROR(
        StoreOwnSetting(db, kSetting, absl::StrCat(oldest, " ", CatalogTime(WallNow()))));
    return true;
  }
  if (WallNow() - ParseCatalogTime(parts.second) < grace) return false;
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM ducklake_snapshot_changes WHERE snapshot_id < ?",
                                  {std::min(expired_below, first_note + kSnapshotsAtOnce)}));
  return true;
}

absl::StatusOr<bool> ForgetWhatHasEnded(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t oldest, OldestSnapshot(db));
  if (oldest == 0) return false;  // No snapshot has expired, so there is no need to look at each table.
  HEADRACE_ASSIGN_OR_RETURN(const bool more, ScheduleEndedFiles(db, oldest));
  if (more) return true;
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows tables,
      db.Query(
          "SELECT table_id, max(end_snapshot) <= ?1 AND count(end_snapshot) = count(*) AND table_id NOT IN "
          "(SELECT table_id FROM ducklake_data_file) FROM ducklake_table GROUP BY table_id",
          {oldest}));
  for (const Row& table : tables) {
    if (table[1].integer() != 0) HEADRACE_RETURN_IF_ERROR(ForgetDroppedTable(db, table[0].integer()));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> inlined,
                              ListInlinedTables(db, table[0].integer()));
    for (const InlinedTable& part : inlined) {
      HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM " + part.sql_name + " WHERE end_snapshot <= ?", {oldest}));
      if (db.changes() > 0) HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
    }
  }
  return false;
}

absl::StatusOr<std::vector<ScheduledFile>> ListScheduledFiles(Connection& db) {
  std::vector<ScheduledFile> files;
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT data_file_id, path, path_is_relative, schedule_start FROM "
              "ducklake_files_scheduled_for_deletion",
              {}, [&](Cells row) {
                const std::string path(row[1].bytes);
                if (row[2].integer != 0 && IsInsideLake(path))
                  files.push_back({row[0].integer, path, ParseCatalogTime(row[3].bytes)});
                return true;
              }));
  return files;
}

absl::Status Unschedule(Connection& db, const ScheduledFile& file) {
  return db.Run("DELETE FROM ducklake_files_scheduled_for_deletion WHERE data_file_id = ? AND path = ?",
                {file.id, file.path});
}

}  // namespace headrace::lake
