#include "lake/catalog/foreign_rows.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/snapshot.h"

namespace headrace::lake {
namespace {

// Whether the table has rows that were added after `snapshot`. This is the fallback for when another program
// has expired snapshots before they were checked. That program's flushes and merges keep each row's snapshot.
// Its rewrite of a file does not, and so counts as an insert here.
absl::StatusOr<bool> HasRowsAfter(Connection& db, int64_t table_id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(
      const bool in_files,
      db.Any("SELECT 1 FROM ducklake_data_file WHERE table_id = ? AND end_snapshot IS NULL "
             "AND coalesce(partial_max, begin_snapshot) > ? LIMIT 1",
             {table_id, snapshot}));
  if (in_files) return true;
  return HasInlinedRowWhere(db, table_id, "begin_snapshot > ?", {snapshot});
}

}  // namespace

absl::Status NoticeForeignRows(Connection& db, std::optional<int64_t> table_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows behind,
      db.Query(
          "SELECT table_id, checked_snapshot, newest FROM headrace_key, (SELECT max(snapshot_id) AS newest "
          "FROM ducklake_snapshot) s WHERE table_id BETWEEN ? AND ? AND checked_snapshot < newest",
          {table_id.value_or(0), table_id.value_or(INT64_MAX)}));
  if (behind.empty()) return absl::OkStatus();
  const int64_t newest = behind[0][2].integer();
  std::map<int64_t, int64_t> checked;  // By table.
  int64_t oldest = newest;
  for (const Row& row : behind) {
    checked[row[0].integer()] = row[1].integer();
    oldest = std::min(oldest, row[1].integer());
  }

  std::set<int64_t> changed;
  const std::string pattern = table_id ? absl::StrCat("%:", *table_id, ",%") : "%insert%";
  const Cell parameters[] = {Cell::Integer(oldest), Cell::Integer(newest), Cell::Text(pattern)};
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT snapshot_id, changes_made FROM ducklake_snapshot_changes "
              "WHERE snapshot_id > ? AND snapshot_id <= ? AND changes_made || ',' LIKE ?",
              parameters, [&](Cells row) {
                EachTableChange(row[1].bytes, [&](std::string_view kind, int64_t id) {
                  const bool inserts = kind == "inserted_into_table" || kind == "inlined_insert";
                  if (inserts && checked.contains(id) && checked[id] < row[0].integer) changed.insert(id);
                });
                return true;
              }));
  HEADRACE_ASSIGN_OR_RETURN(
      const int64_t kept,
      db.Number("SELECT count(*) FROM ducklake_snapshot_changes WHERE snapshot_id > ? AND snapshot_id <= ?",
                {oldest, newest}));

  for (const auto& [id, snapshot] : checked) {
    bool found = changed.contains(id);
    if (!found && kept < newest - oldest) {
      HEADRACE_ASSIGN_OR_RETURN(found, HasRowsAfter(db, id, snapshot));
    }
    if (found)
      HEADRACE_RETURN_IF_ERROR(
          db.Run("UPDATE headrace_key SET has_foreign_rows = 1 WHERE table_id = ?", {id}));
    HEADRACE_RETURN_IF_ERROR(NoteOwnSnapshot(db, id, newest));
  }
  return absl::OkStatus();
}

absl::Status NoteOwnSnapshot(Connection& db, int64_t table_id, int64_t snapshot) {
  return db.Run("UPDATE headrace_key SET checked_snapshot = ? WHERE table_id = ?", {snapshot, table_id});
}

absl::StatusOr<bool> HasForeignRows(Connection& db, int64_t table_id) {
  return db.Any("SELECT 1 FROM headrace_key WHERE table_id = ? AND has_foreign_rows > 0", {table_id});
}

absl::Status ForgetForeignRows(Connection& db, int64_t table_id, int64_t snapshot) {
  return db.Run(
      "UPDATE headrace_key SET has_foreign_rows = 0, unique_since = ? WHERE table_id = ? AND "
      "has_foreign_rows > 0",
      {snapshot, table_id});
}

absl::Status RecallForeignRows(Connection& db, int64_t table_id, int64_t snapshot) {
  return db.Run("UPDATE headrace_key SET has_foreign_rows = 1 WHERE table_id = ? AND unique_since > ?",
                {table_id, snapshot});
}

}  // namespace headrace::lake
