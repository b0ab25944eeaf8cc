#include "lake/catalog/keys.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/files.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/format.h"

namespace headrace::lake {
namespace {

absl::Status ScheduleForgotten(Connection& db, const absl::StatusOr<Rows>& forgotten) {
  HEADRACE_RETURN_IF_ERROR(forgotten.status());
  for (const Row& row : *forgotten)
    HEADRACE_RETURN_IF_ERROR(ScheduleDeletion(db, row[0].integer(), row[1].text()));
  return absl::OkStatus();
}

absl::Status DeleteVersionsUpTo(Connection& db, int64_t table_id, int64_t last) {
  // Packed files are only scheduled for deletion, since a copy of the catalog that was made a moment ago
  // needs them. Their ids in the schedule must differ from every other file's. They are large and not
  // negative, because DuckDB reads them as unsigned.
  constexpr int64_t kPackedFileIds = int64_t{1} << 62;
  HEADRACE_RETURN_IF_ERROR(ScheduleForgotten(
      db,
      db.Query(absl::StrCat("SELECT ", kPackedFileIds,
                            " + log_id, name FROM headrace_version_file JOIN headrace_version USING "
                            "(table_id, version) WHERE table_id = ? AND version <= ? AND staging_id = ''"),
               {table_id, last})));
  HEADRACE_RETURN_IF_ERROR(
      db.Run("DELETE FROM headrace_version WHERE table_id = ? AND version <= ?", {table_id, last}));
  return db.Run("DELETE FROM headrace_version_file WHERE table_id = ? AND version <= ?", {table_id, last});
}

}  // namespace

absl::StatusOr<std::optional<PrimaryKey>> ReadPrimaryKey(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return std::nullopt;
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT key_columns, sequence_column, buckets, column_types "
                                     "FROM headrace_key WHERE table_id = ?",
                                     {table_id}));
  if (rows.empty()) return std::nullopt;
  const Row& row = rows[0];
  PrimaryKey key = {.buckets = static_cast<int>(row[2].integer()), .types = row[3].text()};
  if (!row[1].is_null()) key.sequence = row[1].integer();
  bool valid = key.buckets >= 1 && key.buckets <= kMaxBuckets;
  for (const std::string_view id : absl::StrSplit(row[0].text(), ' '))
    valid &= absl::SimpleAtoi(id, &key.columns.emplace_back());
  if (!valid) return absl::DataLossError("the catalog has a malformed primary key");
  return key;
}

absl::Status StorePrimaryKey(Connection& db, const NewSnapshot& snapshot, int64_t table_id,
                             const PrimaryKey& key) {
  // Create the SQL table for inlined deletes now. DuckDB remembers that a snapshot had none, and a compaction
  // may add deletes to earlier snapshots.
  HEADRACE_RETURN_IF_ERROR(PrepareInlinedDeletes(db, table_id));
  return db.Run(
      "INSERT INTO headrace_key VALUES (?, ?, ?, ?, ?, 0, 0, ?, 0, 0)",
      {table_id, absl::StrJoin(key.columns, " "), key.sequence, key.buckets, key.types, snapshot.id()});
}

absl::Status CheckKeyColumns(const Table& table) {
  if (!table.key || table.key->TypesIn(table.columns) == table.key->types) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "another program has dropped or retyped a key or sequence column of table " +
      Quoted(table.name.ToString()) + "; load its rows into a new table");
}

absl::StatusOr<KeyProgress> ReadKeyProgress(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT committed_version, published_version FROM headrace_key WHERE table_id = ?",
               {table_id}));
  return rows.empty() ? KeyProgress() : KeyProgress{rows[0][0].integer(), rows[0][1].integer()};
}

absl::Status CheckKeysAreUnique(Connection& db, const Table& table) {
  HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db, table.id));
  HEADRACE_ASSIGN_OR_RETURN(const bool has_foreign_rows, HasForeignRows(db, table.id));
  if (!has_foreign_rows) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(
      const bool are_replaced,
      db.Any("SELECT 1 FROM headrace_version WHERE table_id = ? AND replaces = 1", {table.id}));
  if (are_replaced) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "another program has inserted rows into, or updated, table ", Quoted(table.name.ToString()),
      ", so its keys may no longer be unique; nothing was loaded. To go on, run `headrace reindex` on it"));
}

absl::StatusOr<KeyProgress> TakeVersion(Connection& db, const Table& table, bool replace) {
  // The publish will need a commit message, and must not fail for lack of one. So check at the commit.
  HEADRACE_RETURN_IF_ERROR(CheckCommitMessage(db));
  if (!replace) HEADRACE_RETURN_IF_ERROR(CheckKeysAreUnique(db, table));
  HEADRACE_ASSIGN_OR_RETURN(KeyProgress progress, ReadKeyProgress(db, table.id));
  HEADRACE_RETURN_IF_ERROR(db.Run("UPDATE headrace_key SET committed_version = ? WHERE table_id = ?",
                                  {++progress.committed, table.id}));
  return progress;
}

absl::Status StoreVersion(Connection& db, int64_t table_id, const Version& version, int64_t number,
                          int64_t label_row, const std::vector<LoadNote>& notes) {
  std::string notes_text;
  AppendLoadNotes(notes, table_id, notes_text);
  const Cell row[] = {Cell::Integer(table_id),
                      Cell::Integer(number),
                      Cell::Integer(version.replace ? 1 : 0),
                      Cell::Integer(version.loads),
                      Cell::Integer(version.rows),
                      Cell::Integer(label_row),
                      Cell::Integer(absl::ToUnixMicros(WallNow())),
                      Cell::Integer(std::ssize(version.packed)),
                      Cell::Blob(version.files.empty() ? version.packed : std::string_view()),
                      version.checksum ? Cell::Integer(*version.checksum) : Cell(),
                      Cell::Integer(version.is_partial ? 1 : 0),
                      Cell::Text(notes_text)};
  HEADRACE_RETURN_IF_ERROR(
      db.Execute("INSERT INTO headrace_version VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row));
  for (size_t i = 0; i < version.files.size(); ++i) {
    const VersionFile& file = version.files[i];
    HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO headrace_version_file VALUES (?, ?, ?, ?, ?, ?)",
                                    {table_id, number, i, file.staging_id, file.name, file.rows}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Version>> ReadVersions(Connection& db, int64_t table_id, int64_t max_bytes) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT version, replaces, byte_count FROM headrace_version "
                                     "WHERE table_id = ? ORDER BY version",
                                     {table_id}));
  int64_t newest_replace = 0;
  for (const Row& row : rows) newest_replace = row[1].integer() != 0 ? row[0].integer() : newest_replace;
  std::vector<Version> versions;
  for (const Row& row : rows) {
    const bool superseded = row[0].integer() < newest_replace;
    if (!superseded) max_bytes -= row[2].integer();
    if (!versions.empty() && row[0].integer() > newest_replace && max_bytes < 0) break;
    HEADRACE_ASSIGN_OR_RETURN(std::optional<Version> version, FindVersion(db, table_id, row[0].integer()));
    Version& added = versions.emplace_back(std::move(version).value());
    added.superseded = superseded;
    if (superseded) added.packed = std::string();
  }
  return versions;
}

absl::StatusOr<std::optional<Version>> FindVersion(Connection& db, int64_t table_id, int64_t number) {
  std::optional<Version> version;
  const Cell which[] = {Cell::Integer(table_id), Cell::Integer(number)};
  // Select *, because a catalog of format version 1 lacks the last three columns.
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT * FROM headrace_version WHERE table_id = ? AND version = ?", which, [&](Cells row) {
        version = {number,         row[2].integer != 0, row[3].integer,
                   row[4].integer, row[5].integer,      std::string(row[8].bytes)};
        if (row.size() > 9 && row[9].kind == Cell::Kind::kInteger) version->checksum = row[9].integer;
        version->is_partial = row.size() > 10 && row[10].kind == Cell::Kind::kInteger && row[10].integer != 0;
        if (row.size() > 11) version->notes = ParseLoadNotes(row[11].bytes);
        return true;
      }));
  if (!version || !version->packed.empty()) return version;
  HEADRACE_ASSIGN_OR_RETURN(const Rows files,
                            db.Query("SELECT staging_id, name, row_count FROM headrace_version_file "
                                     "WHERE table_id = ? AND version = ? ORDER BY file_index",
                                     {table_id, number}));
  for (const Row& file : files) version->files.push_back({file[0].text(), file[1].text(), file[2].integer()});
  return version;
}

absl::Status NotePublished(Connection& db, int64_t table_id, int64_t last) {
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE headrace_key SET published_version = ? WHERE table_id = ?", {last, table_id}));
  return DeleteVersionsUpTo(db, table_id, last);
}

absl::Status ForgetPrimaryKey(Connection& db, int64_t table_id) {
  HEADRACE_RETURN_IF_ERROR(DeleteVersionsUpTo(db, table_id, INT64_MAX));
  HEADRACE_RETURN_IF_ERROR(ForgetDeletedKeys(db, table_id));
  return db.Run("DELETE FROM headrace_key WHERE table_id = ?", {table_id});
}

absl::StatusOr<std::vector<int64_t>> TablesWaitingSince(Connection& db, absl::Time since) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return std::vector<int64_t>();
  return db.Numbers("SELECT DISTINCT table_id FROM headrace_version WHERE committed_at <= ?",
                    {absl::ToUnixMicros(since)});
}

absl::StatusOr<std::string> ReadTableMark(Connection& db, int64_t table_id) {
  // A new file has a higher id than any before it, so a count and a maximum tell one set from all later ones.
  // A delete file keeps its id when it grows.
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT 0, count(*), max(data_file_id) FROM ducklake_data_file WHERE table_id = ?1 AND "
          "end_snapshot IS NULL UNION ALL "
          "SELECT 1, count(*), CAST(max(delete_file_id) + sum(delete_count) AS BIGINT) FROM "
          "ducklake_delete_file WHERE table_id = ?1 AND "
          "end_snapshot IS NULL UNION ALL "
          "SELECT 2, count(*), max(begin_snapshot) FROM ducklake_column WHERE table_id = ?1 AND "
          "end_snapshot IS NULL UNION ALL "
          "SELECT 3, count(*), max(next_row_id) FROM ducklake_table_stats WHERE table_id = ?1 ORDER BY 1",
          {table_id}));
  std::string mark;
  for (const Row& row : rows) absl::StrAppend(&mark, row[1].text(), " ", row[2].text(), ";");
  return mark;
}

absl::StatusOr<std::map<int64_t, StoredIndex>> ListIndexes(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT data_file_id, path, byte_count FROM headrace_key_index WHERE table_id = ?",
               {table_id}));
  std::map<int64_t, StoredIndex> indexes;
  for (const Row& row : rows) indexes[row[0].integer()] = {row[1].text(), row[2].integer()};
  return indexes;
}

absl::Status InsertIndex(Connection& db, int64_t table_id, int64_t data_file_id, const StoredIndex& index) {
  return db.Run("INSERT INTO headrace_key_index VALUES (?, ?, ?, ?)",
                {data_file_id, table_id, index.path, index.bytes});
}

absl::Status ForgetIndex(Connection& db, int64_t data_file_id) {
  return ScheduleForgotten(db, db.Query("DELETE FROM headrace_key_index WHERE data_file_id = ? "
                                        "RETURNING data_file_id, path",
                                        {data_file_id}));
}

absl::Status ForgetEndedIndexes(Connection& db) {
  return ScheduleForgotten(
      db,
      db.Query("DELETE FROM headrace_key_index WHERE NOT EXISTS (SELECT 1 FROM ducklake_data_file f WHERE "
               "f.data_file_id = headrace_key_index.data_file_id AND f.end_snapshot IS NULL) "
               "RETURNING data_file_id, path"));
}

}  // namespace headrace::lake
