#include "lake/catalog/migration.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/deletes.h"
#include "lake/catalog/format.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/label_log.h"

namespace headrace::lake {
namespace {

constexpr std::string_view kStatements[] = {
    // Version 1 detected other programs' rows by counting its own.
    "ALTER TABLE headrace_key ADD COLUMN checked_snapshot BIGINT",
    "ALTER TABLE headrace_key ADD COLUMN has_foreign_rows BIGINT",
    R"(UPDATE headrace_key SET
         checked_snapshot = (SELECT max(snapshot_id) FROM ducklake_snapshot),
         has_foreign_rows = (SELECT count(*) FROM ducklake_table_stats s
                             WHERE s.table_id = headrace_key.table_id
                               AND (next_row_id > own_row_ids OR record_count > own_row_ids)))",
    "ALTER TABLE headrace_key DROP COLUMN own_row_ids",

    // Version 1 kept no history of foreign rows, deleted keys or positions, which a restore needs.
    "ALTER TABLE headrace_key ADD COLUMN unique_since BIGINT",
    "UPDATE headrace_key SET unique_since = checked_snapshot",
    "ALTER TABLE headrace_deleted_key ADD COLUMN snapshot_id BIGINT",
    "UPDATE headrace_deleted_key SET snapshot_id = (SELECT max(snapshot_id) FROM ducklake_snapshot)",
    R"(INSERT INTO headrace_metadata
       SELECT 'positions_since', CAST(max(snapshot_id) AS VARCHAR) FROM ducklake_snapshot)",

    "ALTER TABLE headrace_version ADD COLUMN checksum BIGINT",
    "ALTER TABLE headrace_version ADD COLUMN is_partial BIGINT",
    "ALTER TABLE headrace_version ADD COLUMN load_notes VARCHAR",
    "ALTER TABLE headrace_lease ADD COLUMN note VARCHAR",
    "ALTER TABLE headrace_prepared ADD COLUMN attempt BIGINT",
    "ALTER TABLE headrace_prepared ADD COLUMN keep_label BIGINT",
    "ALTER TABLE headrace_prepared ADD COLUMN is_partial BIGINT",
    "ALTER TABLE headrace_prepared ADD COLUMN transaction_id VARCHAR",
    "CREATE INDEX IF NOT EXISTS headrace_delete_files_by_file ON ducklake_delete_file (data_file_id)",

    // Version 1 left out one bound of dates and times beyond the years 1 to 9999, and DuckDB misreads that.
    R"(UPDATE ducklake_table_column_stats
       SET min_value = coalesce(min_value, '-infinity'), max_value = coalesce(max_value, 'infinity')
       WHERE (min_value IS NULL) <> (max_value IS NULL)
         AND (table_id, column_id) IN (SELECT table_id, column_id FROM ducklake_column
                                       WHERE column_type = 'date' OR column_type LIKE 'timestamp%'))",
    R"(UPDATE ducklake_table_column_stats SET min_value = NULL, max_value = NULL
       WHERE (min_value IS NULL) <> (max_value IS NULL))",

    "UPDATE headrace_metadata SET value = '2' WHERE key = 'version'",
    "INSERT INTO headrace_metadata VALUES ('files_to_upgrade', '')",
};

// Version 1 wrote times with trailing zeros, which DuckDB does not; see CatalogTime.
constexpr std::string_view kSqliteStatement = R"(
    UPDATE ducklake_snapshot SET snapshot_time = rtrim(rtrim(substr(snapshot_time, 1, 26), '0'), '.') || '+00'
    WHERE snapshot_time LIKE '____-__-__ __:__:__._____0+00')";

// Version 1 hashed a wide decimal without whole digits as "0.5", where DuckDB hashes ".5". So the files of a
// table with such a first key column are in the wrong buckets. Removing their bucket is safe, because a file
// without one is searched for every key.
absl::Status ForgetWrongBuckets(Connection& db) {
  for (int digits = 19; digits <= 38; ++digits) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows tables,
        db.Query("SELECT DISTINCT k.table_id FROM headrace_key k "
                 "JOIN ducklake_partition_column p ON p.partition_id = k.partition_id "
                 "JOIN ducklake_column c ON c.table_id = k.table_id AND c.column_id = p.column_id "
                 "WHERE buckets > 1 AND column_type = ?",
                 {absl::StrCat("decimal(", digits, ",", digits, ")")}));
    for (const Row& table : tables) {
      HEADRACE_RETURN_IF_ERROR(
          db.Run("UPDATE ducklake_data_file SET partition_id = NULL WHERE table_id = ?", {table[0]}));
      HEADRACE_RETURN_IF_ERROR(
          db.Run("DELETE FROM ducklake_file_partition_value WHERE table_id = ?", {table[0]}));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MigrateFromVersion1(Connection& db) {
  for (const std::string_view statement : kStatements) HEADRACE_RETURN_IF_ERROR(db.Run(statement));
  HEADRACE_RETURN_IF_ERROR(RunDdl(db, "ALTER TABLE headrace_prepared ADD COLUMN user_name {bytes}"));
  HEADRACE_RETURN_IF_ERROR(RunDdl(db, "ALTER TABLE headrace_prepared ADD COLUMN source {bytes}"));
  if (db.dialect() == Dialect::kSqlite) HEADRACE_RETURN_IF_ERROR(db.Run(kSqliteStatement));
  HEADRACE_ASSIGN_OR_RETURN(const Rows keyed, db.Query("SELECT table_id FROM headrace_key"));
  for (const Row& table : keyed) HEADRACE_RETURN_IF_ERROR(PrepareInlinedDeletes(db, table[0].integer()));
  HEADRACE_ASSIGN_OR_RETURN(const Rows sorted, db.Query("SELECT DISTINCT table_id FROM ducklake_sort_info"));
  for (const Row& table : sorted)
    HEADRACE_RETURN_IF_ERROR(HideOrShowSortOrder(db, nullptr, table[0].integer()));
  // In version 1, only a load of files whose label the user chose had such a fingerprint. No load of files
  // was ever prepared.
  HEADRACE_RETURN_IF_ERROR(LabelLog::Migrate(db, "files1:"));
  HEADRACE_RETURN_IF_ERROR(ForgetWrongBuckets(db));
  return db.Run("ALTER TABLE headrace_key DROP COLUMN partition_id");
}

absl::StatusOr<bool> HasFilesToUpgrade(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> mark, OwnSetting(db, "files_to_upgrade"));
  return mark.has_value();
}

absl::Status NoteFilesUpgraded(Connection& db) {
  return db.Run("DELETE FROM headrace_metadata WHERE key = 'files_to_upgrade'");
}

}  // namespace headrace::lake
