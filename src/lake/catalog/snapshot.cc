#include "lake/catalog/snapshot.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/system_user.h"

namespace headrace::lake {

std::string CatalogTime(absl::Time time) {
  // Leave out trailing zeros, as DuckDB does, because it compares times in SQLite as text.
  const absl::Time in_microseconds = absl::FromUnixMicros(absl::ToUnixMicros(time));
  return absl::FormatTime("%Y-%m-%d %H:%M:%E*S+00", in_microseconds, absl::UTCTimeZone());
}

absl::Time ParseCatalogTime(std::string_view text) {
  absl::Time time;
  return absl::ParseTime("%Y-%m-%d %H:%M:%E*S%Ez", text, &time, nullptr) ? time : absl::InfiniteFuture();
}

absl::StatusOr<int64_t> ResolveSnapshot(Connection& db, std::optional<int64_t> wanted) {
  HEADRACE_ASSIGN_OR_RETURN(const NewSnapshot next, NewSnapshot::AfterNewest(db));
  if (!wanted) return next.id() - 1;
  HEADRACE_ASSIGN_OR_RETURN(const bool exists,
                            db.Any("SELECT 1 FROM ducklake_snapshot WHERE snapshot_id = ?", {wanted}));
  if (exists) return *wanted;
  return absl::NotFoundError(
      absl::StrCat("there is no snapshot ", *wanted, "; the newest is ", next.id() - 1));
}

absl::StatusOr<int64_t> OldestSnapshot(Connection& db) {
  return db.Number("SELECT min(snapshot_id) FROM ducklake_snapshot");
}

absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots(Connection& db, uint64_t limit) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT snapshot_id, snapshot_time, changes_made FROM ducklake_snapshot "
               "LEFT JOIN ducklake_snapshot_changes USING (snapshot_id) ORDER BY 1 DESC LIMIT ?",
               {std::min<uint64_t>(limit, INT64_MAX)}));
  std::vector<SnapshotInfo> snapshots;
  for (const Row& row : rows)
    snapshots.push_back({row[0].integer(), ParseCatalogTime(row[1].text()), row[2].text()});
  std::ranges::reverse(snapshots);
  return snapshots;
}

absl::StatusOr<int64_t> CountSnapshotsAfter(Connection& db, int64_t snapshot) {
  return db.Number("SELECT count(*) FROM ducklake_snapshot WHERE snapshot_id > ?", {snapshot});
}

absl::StatusOr<bool> WasChangedAfter(Connection& db, int64_t table_id, int64_t snapshot) {
  return db.Any(
      "SELECT 1 FROM ducklake_snapshot_changes WHERE snapshot_id > ? AND changes_made || ',' LIKE ? LIMIT 1",
      {snapshot, absl::StrCat("%:", table_id, ",%")});
}

void EachTableChange(std::string_view changes, absl::FunctionRef<void(std::string_view, int64_t)> visit) {
  bool in_name = true;  // What stands between double quotes is a user's text.
  for (const std::string_view part : absl::StrSplit(changes, '"')) {
    in_name = !in_name;
    if (in_name) continue;
    for (const std::string_view change : absl::StrSplit(part, ',')) {
      const std::pair<std::string_view, std::string_view> kind_and_id = absl::StrSplit(change, ':');
      if (int64_t id = 0; absl::SimpleAtoi(kind_and_id.second, &id)) visit(kind_and_id.first, id);
    }
  }
}

absl::StatusOr<std::optional<std::set<int64_t>>> TablesChangedBetween(Connection& db, int64_t after,
                                                                      int64_t through) {
  std::set<int64_t> ids;
  int64_t snapshots = 0;
  const Cell range[] = {Cell::Integer(after), Cell::Integer(through)};
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT changes_made, count(*) FROM ducklake_snapshot_changes "
              "WHERE snapshot_id > ? AND snapshot_id <= ? GROUP BY 1",
              range, [&](Cells row) {
                EachTableChange(row[0].bytes, [&](std::string_view, int64_t id) { ids.insert(id); });
                snapshots += row[1].integer;
                return true;
              }));
  if (snapshots != through - after) return std::nullopt;
  return ids;
}

absl::Status CheckCommitMessage(const Connection& db) {
  if (!db.requires_message || !db.commit_message.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the lake sets require_commit_message, so nothing was committed; give one with --commit-message");
}

absl::StatusOr<NewSnapshot> NewSnapshot::AfterNewest(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT snapshot_id, schema_version, next_catalog_id, next_file_id "
                                     "FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1"));
  if (rows.empty()) return absl::DataLossError("the catalog has no snapshot");
  NewSnapshot next;
  next.id_ = rows[0][0].integer() + 1;
  next.schema_version_ = rows[0][1].integer();
  next.next_catalog_id_ = rows[0][2].integer();
  next.next_file_id_ = rows[0][3].integer();
  next.schema_changed_ = false;
  return next;
}

int64_t NewSnapshot::ChangeSchema() {
  if (!std::exchange(schema_changed_, true)) ++schema_version_;
  return schema_version_;
}

void NewSnapshot::Note(const std::string& change) {
  if (std::ranges::find(changes_, change) == changes_.end()) changes_.push_back(change);
}

void NewSnapshot::NoteDeletes(int64_t table_id) {
  // The first stops DuckDB's compactions, and the second its small deletes and flushes. Only the third stops
  // a large delete from the same file, which would leave that with two delete files.
  for (const char* kind : {"deleted_from_table:", "inlined_delete:", "rewrite_delete:"})
    Note(absl::StrCat(kind, table_id));
}

void NewSnapshot::NoteCompaction(int64_t table_id, bool merged) {
  Note(absl::StrCat(merged ? "merge_adjacent:" : "rewrite_delete:", table_id));
  Note(absl::StrCat("inlined_delete:", table_id));
}

absl::StatusOr<int64_t> NewSnapshot::Store(Connection& db) const {
  if (changes_.empty()) return id_ - 1;
  if (description_.empty()) HEADRACE_RETURN_IF_ERROR(CheckCommitMessage(db));
  Value message;
  if (!db.commit_message.empty()) {
    message = db.commit_message;
  } else if (db.requires_message) {
    message = "Headrace: " + description_;
  }
  const auto unless_empty = [](const std::string& text) { return text.empty() ? Value() : Value(text); };
  const std::string now = CatalogTime(WallNow());
  HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO ducklake_snapshot VALUES (?, ?, ?, ?, ?)",
                                  {id_, now, schema_version_, next_catalog_id_, next_file_id_}));
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made, author, commit_message, "
      "commit_extra_info) VALUES (?, ?, ?, ?, ?)",
      {id_, absl::StrJoin(changes_, ","), unless_empty(SystemUser()), message, unless_empty(load_notes_)}));
  return id_;
}

}  // namespace headrace::lake
