#include "lake/upkeep/expire.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/duckdb_text.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/files.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/format.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/keys.h"
#include "lake/write/staging.h"

namespace headrace::lake {
namespace {

// For each transaction, since commits wait for it.
constexpr int64_t kSnapshotsAtOnce = 5000;
constexpr size_t kFilesAtOnce = 500;

// Removes snapshots from the oldest on, each only if the next one was there at `cutoff`. Returns how many.
absl::StatusOr<int64_t> RemoveOldSnapshots(Connection& db, absl::Time cutoff) {
  int64_t oldest_kept = 0;
  const Cell limit[] = {Cell::Integer(kSnapshotsAtOnce)};
  HEADRACE_RETURN_IF_ERROR(db.Each(
      "SELECT snapshot_id, snapshot_time FROM ducklake_snapshot ORDER BY 1 LIMIT ?", limit, [&](Cells row) {
        if (ParseCatalogTime(row[1].bytes) > cutoff) return false;
        oldest_kept = row[0].integer;
        return true;
      }));
  // Another program's inlined rows may have only a snapshot to tell which columns they were written for.
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO ducklake_schema_versions SELECT min(snapshot_id), i.schema_version, i.table_id "
      "FROM ducklake_inlined_data_tables i JOIN ducklake_snapshot s ON s.schema_version = i.schema_version "
      "WHERE snapshot_id < ? AND NOT EXISTS (SELECT 1 FROM ducklake_schema_versions v "
      "WHERE v.table_id = i.table_id AND v.schema_version = i.schema_version) GROUP BY 2, 3",
      {oldest_kept}));
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM ducklake_snapshot WHERE snapshot_id < ?", {oldest_kept}));
  return db.changes();
}

// The notes of an expired snapshot stay for the `grace`. A DuckDB transaction that began before it needs them
// to see that its snapshot's id is taken, and to find its conflicts. Returns whether there may be more to
// remove.
absl::StatusOr<bool> RemoveOldNotes(Connection& db, absl::Duration grace) {
  constexpr char kSetting[] = "expired";  // The oldest snapshot at some moment, and that moment.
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
                                     {oldest, kFilesAtOnce}));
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
  return files.size() == kFilesAtOnce;
}

absl::Status ForgetDroppedTable(Connection& db, int64_t id) {
  HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
  HEADRACE_RETURN_IF_ERROR(ForgetPrimaryKey(db, id));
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

// For a transaction that is still at an expired snapshot, this restates history. Old columns and schema
// versions stay, because inlined rows are read by them. Returns whether there may be more.
absl::StatusOr<bool> ForgetWhatHasEnded(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t oldest, OldestSnapshot(db));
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

// A file goes before its row, so that a crash between the two strands nothing. One that cannot go keeps its
// row, and holds up no other, until so many have failed that the storage may be out of reach.
absl::Status DeleteScheduledFiles(Store& store, absl::Time cutoff, const std::stop_token& stop,
                                  ExpireResult& result) {
  Rows due;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) {
    return db.Each(
        "SELECT data_file_id, path, path_is_relative, schedule_start FROM "
        "ducklake_files_scheduled_for_deletion",
        {}, [&](Cells row) {
          const std::string path(row[1].bytes);
          if (row[2].integer == 0 || !IsInsideLake(path)) return true;
          if (ParseCatalogTime(row[3].bytes) <= cutoff) {
            due.push_back({row[0].integer, path});
          } else {
            ++result.files_waiting;
          }
          return true;
        });
  }));
  if (!due.empty()) HEADRACE_RETURN_IF_ERROR(store.ownership.CheckForDeleting());
  absl::Status failure;
  int failures_left = 8;
  for (std::span<const Row> rest = due; !rest.empty() && failures_left > 0 && !stop.stop_requested();) {
    const std::span<const Row> some = rest.first(std::min(rest.size(), kFilesAtOnce));
    Rows gone;
    for (const Row& file : some) {
      const absl::Status removed = store.storage->RemoveFile(store.Absolute(file[1].text()));
      if (removed.ok()) gone.push_back(file);
      failure.Update(removed);
      if (!removed.ok() && --failures_left == 0) break;
    }
    HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) {
      for (const Row& file : gone) {
        HEADRACE_RETURN_IF_ERROR(
            db.Run("DELETE FROM ducklake_files_scheduled_for_deletion WHERE data_file_id = ? AND path = ?",
                   {file[0], file[1]}));
      }
      return absl::OkStatus();
    }));
    result.files_deleted += gone.size();
    rest = rest.subspan(some.size());
  }
  return failure;
}

// Puts the lake's own options in the place of those that the caller has left at their defaults.
absl::Status ApplyLakeOptions(Connection& db, ExpireOptions& options) {
  const auto apply = [&](const char* name, absl::Duration& age) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const std::string text, LakeSetting(db, name));
    if (text.empty()) return absl::OkStatus();
    const std::optional<absl::Duration> parsed = ParseDuckDbDuration(text);
    if (!parsed) {
      return absl::FailedPreconditionError(absl::StrCat("the lake's option ", name, " is ", Quoted(text),
                                                        "; set it to whole units, as in '36 hours'"));
    }
    age = *parsed;
    return absl::OkStatus();
  };
  const ExpireOptions defaults;
  if (options.retain == defaults.retain) HEADRACE_RETURN_IF_ERROR(apply("expire_older_than", options.retain));
  if (options.keep_files != defaults.keep_files || options.keep_files_is_chosen) return absl::OkStatus();
  return apply("delete_older_than", options.keep_files);
}

// The catalog's part, in short transactions.
class Expiry {
 public:
  Expiry(Store& store, const Timeouts& timeouts, const std::stop_token& stop)
      : catalog_(store.catalog), timeouts_(timeouts), stop_(stop) {}

  absl::Status Run(const ExpireOptions& options, ExpireResult& result) {
    const absl::Time cutoff = WallNow() - options.retain;
    int64_t removed = 0;
    const auto remove_snapshots = [&](Connection& db) -> absl::StatusOr<bool> {
      HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db, std::nullopt));  // While the snapshots can tell.
      HEADRACE_ASSIGN_OR_RETURN(removed, RemoveOldSnapshots(db, cutoff));
      HEADRACE_RETURN_IF_ERROR(ForgetEndedIndexes(db));
      HEADRACE_ASSIGN_OR_RETURN(const bool more_keys, ExpireDeletedKeys(db));
      HEADRACE_ASSIGN_OR_RETURN(const bool more_notes, RemoveOldNotes(db, options.keep_files));
      return removed == kSnapshotsAtOnce - 1 || more_keys || more_notes;
    };
    for (bool more = true; more && !stop_.stop_requested(); result.snapshots += removed) {
      HEADRACE_ASSIGN_OR_RETURN(more, Transact(remove_snapshots));
    }
    for (bool more = true; more && !stop_.stop_requested();) {
      HEADRACE_ASSIGN_OR_RETURN(more, Transact(ForgetWhatHasEnded));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<bool> Transact(const std::function<absl::StatusOr<bool>(Connection&)>& step) {
    bool more = false;
    const auto body = [&](Connection& db) -> absl::Status {
      HEADRACE_ASSIGN_OR_RETURN(more, step(db));
      return absl::OkStatus();
    };
    const auto attempt = [&] { return catalog_.Write(body, {.backs_off = true}); };
    // Only a try tells whether the step has anything to restate.
    absl::Status status = attempt();
    if (IsObstructed(status))
      status = RetryIfObstructed(catalog_, /*restates=*/true, timeouts_, stop_, attempt);
    HEADRACE_RETURN_IF_ERROR(status);
    return more;
  }

  Catalog& catalog_;
  const Timeouts& timeouts_;
  const std::stop_token& stop_;
};

}  // namespace

absl::StatusOr<ExpireResult> ExpireLake(Store& store, const ExpireOptions& given, const std::stop_token& stop,
                                        const Timeouts& timeouts) {
  if (given.retain < absl::ZeroDuration() || given.keep_files < absl::ZeroDuration()) {
    return absl::InvalidArgumentError("neither snapshots nor files can be kept for a negative time");
  }
  ExpireOptions options = given;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) { return ApplyLakeOptions(db, options); }));
  ExpireResult result;
  const absl::Status expired = Expiry(store, timeouts, stop).Run(options, result);
  result.held_back = IsObstructed(expired);
  if (!result.held_back) HEADRACE_RETURN_IF_ERROR(expired);
  absl::Status cleared = DeleteScheduledFiles(store, WallNow() - options.keep_files, stop, result);
  cleared.Update(SweepStaging(store));
  HEADRACE_RETURN_IF_ERROR(cleared);
  return result;
}

}  // namespace headrace::lake
