#include "lake/catalog/format.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"
#include "lake/catalog/migration.h"
#include "lake/catalog/snapshot.h"
#include "lake/catalog/tables.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {
namespace {

constexpr char kDuckLakeVersion[] = "1.0";
constexpr char kOwnVersion[] = "2";
constexpr char kFirstOwnVersion[] = "1";

// DuckDB inserts by position, so these must stay exactly as the DuckLake specification lists them.
constexpr std::string_view kDuckLakeTables = R"(
CREATE TABLE ducklake_metadata (key VARCHAR, value VARCHAR, scope VARCHAR, scope_id BIGINT);
CREATE TABLE ducklake_snapshot (snapshot_id {id}, snapshot_time TIMESTAMPTZ, schema_version BIGINT,
  next_catalog_id BIGINT, next_file_id BIGINT, PRIMARY KEY (snapshot_id));
CREATE TABLE ducklake_snapshot_changes (snapshot_id {id}, changes_made VARCHAR, author VARCHAR,
  commit_message VARCHAR, commit_extra_info VARCHAR, PRIMARY KEY (snapshot_id));
CREATE TABLE ducklake_schema (schema_id {id}, schema_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT,
  schema_name VARCHAR, path VARCHAR, path_is_relative BOOLEAN, PRIMARY KEY (schema_id));
CREATE TABLE ducklake_schema_versions (begin_snapshot BIGINT, schema_version BIGINT, table_id BIGINT);
CREATE TABLE ducklake_table (table_id BIGINT, table_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT,
  schema_id BIGINT, table_name VARCHAR, path VARCHAR, path_is_relative BOOLEAN);
CREATE TABLE ducklake_view (view_id BIGINT, view_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT,
  schema_id BIGINT, view_name VARCHAR, dialect VARCHAR, sql VARCHAR, column_aliases VARCHAR);
CREATE TABLE ducklake_column (column_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id BIGINT,
  column_order BIGINT, column_name VARCHAR, column_type VARCHAR, initial_default VARCHAR,
  default_value VARCHAR, nulls_allowed BOOLEAN, parent_column BIGINT, default_value_type VARCHAR,
  default_value_dialect VARCHAR);
CREATE TABLE ducklake_tag (object_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, key VARCHAR,
  value VARCHAR);
CREATE TABLE ducklake_column_tag (table_id BIGINT, column_id BIGINT, begin_snapshot BIGINT,
  end_snapshot BIGINT, key VARCHAR, value VARCHAR);
CREATE TABLE ducklake_data_file (data_file_id {id}, table_id BIGINT, begin_snapshot BIGINT,
  end_snapshot BIGINT, file_order BIGINT, path VARCHAR, path_is_relative BOOLEAN, file_format VARCHAR,
  record_count BIGINT, file_size_bytes BIGINT, footer_size BIGINT, row_id_start BIGINT, partition_id BIGINT,
  encryption_key VARCHAR, mapping_id BIGINT, partial_max BIGINT, PRIMARY KEY (data_file_id));
CREATE TABLE ducklake_delete_file (delete_file_id {id}, table_id BIGINT, begin_snapshot BIGINT,
  end_snapshot BIGINT, data_file_id BIGINT, path VARCHAR, path_is_relative BOOLEAN, format VARCHAR,
  delete_count BIGINT, file_size_bytes BIGINT, footer_size BIGINT, encryption_key VARCHAR, partial_max BIGINT,
  PRIMARY KEY (delete_file_id));
CREATE TABLE ducklake_files_scheduled_for_deletion (data_file_id BIGINT, path VARCHAR,
  path_is_relative BOOLEAN, schedule_start TIMESTAMPTZ);
CREATE TABLE ducklake_inlined_data_tables (table_id BIGINT, table_name VARCHAR, schema_version BIGINT);
CREATE TABLE ducklake_column_mapping (mapping_id BIGINT, table_id BIGINT, type VARCHAR);
CREATE TABLE ducklake_name_mapping (mapping_id BIGINT, column_id BIGINT, source_name VARCHAR,
  target_field_id BIGINT, parent_column BIGINT, is_partition BOOLEAN);
CREATE TABLE ducklake_table_stats (table_id BIGINT, record_count BIGINT, next_row_id BIGINT,
  file_size_bytes BIGINT);
CREATE TABLE ducklake_table_column_stats (table_id BIGINT, column_id BIGINT, contains_null BOOLEAN,
  contains_nan BOOLEAN, min_value VARCHAR, max_value VARCHAR, extra_stats VARCHAR);
CREATE TABLE ducklake_file_column_stats (data_file_id BIGINT, table_id BIGINT, column_id BIGINT,
  column_size_bytes BIGINT, value_count BIGINT, null_count BIGINT, min_value VARCHAR, max_value VARCHAR,
  contains_nan BOOLEAN, extra_stats VARCHAR);
CREATE TABLE ducklake_file_variant_stats (data_file_id BIGINT, table_id BIGINT, column_id BIGINT,
  variant_path VARCHAR, shredded_type VARCHAR, column_size_bytes BIGINT, value_count BIGINT,
  null_count BIGINT, min_value VARCHAR, max_value VARCHAR, contains_nan BOOLEAN, extra_stats VARCHAR);
CREATE TABLE ducklake_partition_info (partition_id BIGINT, table_id BIGINT, begin_snapshot BIGINT,
  end_snapshot BIGINT);
CREATE TABLE ducklake_partition_column (partition_id BIGINT, table_id BIGINT, partition_key_index BIGINT,
  column_id BIGINT, transform VARCHAR);
CREATE TABLE ducklake_file_partition_value (data_file_id BIGINT, table_id BIGINT, partition_key_index BIGINT,
  partition_value VARCHAR);
CREATE TABLE ducklake_sort_info (sort_id BIGINT, table_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT);
CREATE TABLE ducklake_sort_expression (sort_id BIGINT, table_id BIGINT, sort_key_index BIGINT,
  expression VARCHAR, dialect VARCHAR, sort_direction VARCHAR, null_order VARCHAR);
CREATE TABLE ducklake_macro (schema_id BIGINT, macro_id BIGINT, macro_name VARCHAR, begin_snapshot BIGINT,
  end_snapshot BIGINT);
CREATE TABLE ducklake_macro_impl (macro_id BIGINT, impl_id BIGINT, dialect VARCHAR, sql VARCHAR,
  type VARCHAR);
CREATE TABLE ducklake_macro_parameters (macro_id BIGINT, impl_id BIGINT, column_id BIGINT,
  parameter_name VARCHAR, parameter_type VARCHAR, default_value VARCHAR, default_value_type VARCHAR);
)";

// docs/stored-format.md says what these hold. They are format version 2, and must never change within it. The
// indexes keep a commit's time from growing with the lake.
constexpr std::string_view kOwnTables = R"(
CREATE TABLE headrace_metadata (key VARCHAR, value VARCHAR, PRIMARY KEY (key));
CREATE TABLE headrace_lease (name VARCHAR, writer_id BIGINT, epoch BIGINT, expires_at BIGINT, note VARCHAR,
  PRIMARY KEY (name));
CREATE TABLE headrace_writer (writer_id {id}, last_commit BIGINT, committed_at BIGINT,
  PRIMARY KEY (writer_id));
CREATE TABLE headrace_label_log (log_id {id}, table_id BIGINT, snapshot_id BIGINT, expires_at BIGINT,
  indexed_through BIGINT, round_through BIGINT, round_hash BIGINT, labels BYTEA, PRIMARY KEY (log_id));
CREATE TABLE headrace_label_index (hash {id}, log_id {id}, PRIMARY KEY (hash, log_id)) {clustered};
CREATE TABLE headrace_file (data_file_id {id}, first_row_id BIGINT, last_row_id BIGINT, sorted_by VARCHAR,
  run_id BIGINT, PRIMARY KEY (data_file_id));
CREATE TABLE headrace_position (table_id {id}, name {bytes}, value {bytes},
  PRIMARY KEY (table_id, name)) {clustered};
CREATE TABLE headrace_prepared (table_id {id}, label {bytes}, fingerprint {bytes}, row_count BIGINT,
  byte_count BIGINT, expires_at BIGINT, staging_id VARCHAR, table_columns VARCHAR, replaces BIGINT,
  position_name {bytes}, position_expected {bytes}, position_value {bytes}, attempt BIGINT,
  keep_label BIGINT, is_partial BIGINT, transaction_id VARCHAR, user_name {bytes}, source {bytes},
  PRIMARY KEY (table_id, label)) {clustered};
CREATE TABLE headrace_prepared_file (staging_id VARCHAR, file_index {id}, name VARCHAR, row_count BIGINT,
  byte_count BIGINT, footer_size BIGINT, sorted_by VARCHAR, PRIMARY KEY (staging_id, file_index)) {clustered};
CREATE TABLE headrace_prepared_stats (staging_id VARCHAR, file_index {id}, column_id {id}, byte_count BIGINT,
  value_count BIGINT, null_count BIGINT, min_value VARCHAR, max_value VARCHAR, contains_nan BIGINT,
  PRIMARY KEY (staging_id, file_index, column_id)) {clustered};
CREATE TABLE headrace_key (table_id {id}, key_columns VARCHAR, sequence_column BIGINT, buckets BIGINT,
  column_types VARCHAR, committed_version BIGINT, published_version BIGINT, checked_snapshot BIGINT,
  has_foreign_rows BIGINT, unique_since BIGINT, PRIMARY KEY (table_id));
CREATE TABLE headrace_version (table_id BIGINT, version BIGINT, replaces BIGINT, load_count BIGINT,
  row_count BIGINT, log_id BIGINT, committed_at BIGINT, byte_count BIGINT, packed BYTEA, checksum BIGINT,
  is_partial BIGINT, load_notes VARCHAR);
CREATE TABLE headrace_version_file (table_id {id}, version {id}, file_index {id}, staging_id VARCHAR,
  name VARCHAR, row_count BIGINT, PRIMARY KEY (table_id, version, file_index)) {clustered};
CREATE TABLE headrace_key_index (data_file_id {id}, table_id BIGINT, path VARCHAR, byte_count BIGINT,
  PRIMARY KEY (data_file_id));
CREATE TABLE headrace_deleted_key (table_id {id}, key_bytes BYTEA, sequence_bytes BYTEA, expires_at BIGINT,
  snapshot_id BIGINT, PRIMARY KEY (table_id, key_bytes)) {clustered};

CREATE INDEX IF NOT EXISTS headrace_columns_by_table ON ducklake_column (table_id);
CREATE INDEX IF NOT EXISTS headrace_files_by_table ON ducklake_data_file (table_id, end_snapshot);
CREATE INDEX IF NOT EXISTS headrace_file_stats_by_column ON ducklake_file_column_stats (table_id, column_id);
CREATE INDEX IF NOT EXISTS headrace_table_stats_by_column
  ON ducklake_table_column_stats (table_id, column_id);
CREATE INDEX IF NOT EXISTS headrace_file_stats_by_file ON ducklake_file_column_stats (data_file_id);
CREATE INDEX IF NOT EXISTS headrace_scheduled_files_by_id
  ON ducklake_files_scheduled_for_deletion (data_file_id);
CREATE INDEX IF NOT EXISTS headrace_delete_files_by_table ON ducklake_delete_file (table_id, end_snapshot);
CREATE INDEX IF NOT EXISTS headrace_delete_files_by_file ON ducklake_delete_file (data_file_id);
CREATE INDEX IF NOT EXISTS headrace_partition_values_by_file ON ducklake_file_partition_value (data_file_id);
CREATE INDEX IF NOT EXISTS headrace_versions_by_table ON headrace_version (table_id, version);
CREATE INDEX IF NOT EXISTS headrace_deleted_keys_by_age ON headrace_deleted_key (expires_at);
)";

// The rest of them, which the migration from format version 1 creates too.
constexpr std::string_view kTablesNewInVersion2 = R"(
CREATE TABLE headrace_kept_label (table_id {id}, label {bytes}, fingerprint {bytes}, row_count BIGINT,
  byte_count BIGINT, attempt BIGINT, snapshot_id {id}, is_part {id},
  PRIMARY KEY (table_id, is_part, label, snapshot_id)) {clustered};
CREATE TABLE headrace_restore (table_id {id}, snapshot_id {id}, restored_snapshot BIGINT,
  PRIMARY KEY (table_id, snapshot_id)) {clustered};
CREATE TABLE headrace_position_before (table_id {id}, snapshot_id {id}, version {id}, name {bytes},
  value {bytes}, PRIMARY KEY (table_id, snapshot_id, version, name)) {clustered};
CREATE TABLE headrace_ended_deleted_key (table_id {id}, end_snapshot {id}, key_bytes BYTEA,
  sequence_bytes BYTEA, expires_at BIGINT, begin_snapshot BIGINT,
  PRIMARY KEY (table_id, end_snapshot, key_bytes)) {clustered};
CREATE TABLE headrace_purge (table_id {id}, snapshot_id BIGINT, expired_at BIGINT, PRIMARY KEY (table_id));
CREATE TABLE headrace_guessed_column (table_id {id}, column_id {id},
  PRIMARY KEY (table_id, column_id)) {clustered};
CREATE TABLE headrace_committed_attempt (attempt BIGINT, table_id BIGINT, label {bytes}, expires_at BIGINT);
CREATE INDEX headrace_attempts_by_id ON headrace_committed_attempt (attempt);
CREATE INDEX headrace_attempts_by_age ON headrace_committed_attempt (expires_at);
CREATE INDEX headrace_kept_labels_by_snapshot ON headrace_kept_label (snapshot_id, table_id);
CREATE INDEX headrace_kept_labels_by_label ON headrace_kept_label (label);
CREATE INDEX IF NOT EXISTS headrace_tables_by_name ON ducklake_table (schema_id, {caseless table_name});
CREATE INDEX IF NOT EXISTS headrace_tables_by_id ON ducklake_table (table_id);
CREATE INDEX IF NOT EXISTS headrace_options_by_scope ON ducklake_metadata (scope, scope_id);
CREATE INDEX IF NOT EXISTS headrace_stats_by_table ON ducklake_table_stats (table_id);
CREATE INDEX IF NOT EXISTS headrace_inlined_by_table ON ducklake_inlined_data_tables (table_id);
CREATE INDEX IF NOT EXISTS headrace_schema_versions_by_table
  ON ducklake_schema_versions (table_id, schema_version);
CREATE INDEX IF NOT EXISTS headrace_sort_orders_by_table ON ducklake_sort_info (table_id);
CREATE INDEX IF NOT EXISTS headrace_sort_expressions_by_order ON ducklake_sort_expression (sort_id);
CREATE INDEX IF NOT EXISTS headrace_partitions_by_table ON ducklake_partition_info (table_id);
CREATE INDEX IF NOT EXISTS headrace_partition_columns_by_id ON ducklake_partition_column (partition_id);
)";

absl::Status UnknownDuckLakeVersion(const std::string& version) {
  const std::string_view way_forward =
      version.starts_with("0.")
          ? "Attach it once in DuckDB with AUTOMATIC_MIGRATION, using an extension that writes 1.0"
          : "In DuckDB, attach a new lake with the option DUCKLAKE_VERSION '1.0', fill it with COPY FROM "
            "DATABASE, and never attach that one with AUTOMATIC_MIGRATION";
  return absl::FailedPreconditionError(absl::StrCat("it is DuckLake version ", Quoted(version),
                                                    ", and this program knows only ", kDuckLakeVersion, ". ",
                                                    way_forward));
}

}  // namespace

absl::Status RunDdl(Connection& db, std::string_view statements) {
  const std::string sql =
      db.dialect() == Dialect::kPostgres
          ? absl::StrReplaceAll(statements, {{"{id}", "BIGINT"},
                                             {"{clustered}", ""},
                                             {"{bytes}", "BYTEA"},
                                             {"{caseless table_name}", "lower(table_name)"}})
          : absl::StrReplaceAll(statements, {{"{id}", "INTEGER"},
                                             {"{clustered}", "WITHOUT ROWID"},
                                             {"{bytes}", "VARCHAR"},
                                             {"{caseless table_name}", "table_name COLLATE NOCASE"},
                                             {"BYTEA", "BLOB"},
                                             {"BOOLEAN", "BIGINT"},
                                             {"TIMESTAMPTZ", "VARCHAR"},
                                             {"UUID", "VARCHAR"}});
  for (const std::string_view statement : absl::StrSplit(sql, ';', absl::SkipWhitespace()))
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StripAsciiWhitespace(statement)));
  return absl::OkStatus();
}

absl::Status CreateCatalog(Connection& db, const std::string& data_path) {
  HEADRACE_RETURN_IF_ERROR(RunDdl(db, kDuckLakeTables));
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_metadata (key, value) VALUES ('version', ?), ('created_by', ?), "
             "('data_path', ?), ('encrypted', 'false')",
             {kDuckLakeVersion, "Headrace " HEADRACE_VERSION, data_path}));
  NewSnapshot first = NewSnapshot::First();
  HEADRACE_RETURN_IF_ERROR(CreateSchema(db, first, kDefaultSchema).status());
  HEADRACE_RETURN_IF_ERROR(first.Store(db).status());
  return PrepareForWriting(db, {data_path, data_path});
}

absl::Status WriteSqliteCatalog(const std::string& path, const std::string& data_path, bool has_no_owner) {
  HEADRACE_ASSIGN_OR_RETURN(const auto db, ConnectToSqlite(path, true, absl::ZeroDuration()));
  // A draft that is cut short is thrown away, so it needs no journal on disk.
  HEADRACE_RETURN_IF_ERROR(db->Run("PRAGMA journal_mode = MEMORY"));
  HEADRACE_RETURN_IF_ERROR(db->Run("BEGIN"));
  HEADRACE_RETURN_IF_ERROR(CreateCatalog(*db, data_path));
  if (has_no_owner) HEADRACE_RETURN_IF_ERROR(StoreOwnSetting(*db, kOwnerSetting, ""));
  HEADRACE_RETURN_IF_ERROR(db->Run("COMMIT"));
  // Switch to WAL only now, so that the whole catalog is in the one file that the caller renames.
  return db->Run("PRAGMA journal_mode = WAL");
}

absl::StatusOr<std::string> CurrentSchema(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("SELECT current_schema()"));
  return rows.at(0)[0].text();
}

absl::StatusOr<std::string> CheckCatalog(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_lake, db.HasTable("ducklake_metadata"));
  if (!is_lake) return absl::FailedPreconditionError("its database is not a DuckLake catalog");
  HEADRACE_ASSIGN_OR_RETURN(const std::string version, LakeSetting(db, "version"));
  if (version != kDuckLakeVersion) return UnknownDuckLakeVersion(version);
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> own, OwnSetting(db, "version"));
  if (own && own != kOwnVersion && own != kFirstOwnVersion) {
    return absl::FailedPreconditionError(absl::StrCat("its headrace tables have format version ",
                                                      Quoted(*own), ", and this program knows up to ",
                                                      kOwnVersion, "; use a newer Headrace"));
  }
  return LakeSetting(db, "data_path");
}

absl::StatusOr<bool> HasOwnTables(Connection& db) { return db.HasTable("headrace_metadata"); }

absl::StatusOr<bool> IsMigrated(Connection& db) { return db.HasTable("headrace_kept_label"); }

absl::Status PrepareForWriting(Connection& db, const DataPathChange& data_path) {
  // Check the versions again, because a newer program may have upgraded the lake since it was opened.
  const absl::StatusOr<std::string> stored_path = CheckCatalog(db);
  if (!stored_path.ok()) return Annotate(stored_path.status(), "cannot write to the lake");
  if (*stored_path != data_path.right) {
    if (*stored_path != data_path.found) {
      return absl::FailedPreconditionError("the lake's data path has changed to " + Quoted(*stored_path) +
                                           "; open it again");
    }
    HEADRACE_RETURN_IF_ERROR(
        db.Run("UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path' AND scope IS NULL",
               {data_path.right}));
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string requires_message, LakeSetting(db, "require_commit_message"));
  db.requires_message = requires_message == "true";
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> version, OwnSetting(db, "version"));
  if (version == kOwnVersion) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(RunDdl(db, kTablesNewInVersion2));
  if (version) return MigrateFromVersion1(db);
  HEADRACE_RETURN_IF_ERROR(RunDdl(db, kOwnTables));
  return db.Run("INSERT INTO headrace_metadata VALUES ('version', ?), ('fence', ''), ('epoch', '0')",
                {kOwnVersion});
}

absl::StatusOr<std::optional<std::string>> OwnSetting(Connection& db, const char* key) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return std::nullopt;
  return db.Text("SELECT value FROM headrace_metadata WHERE key = ?", {key});
}

absl::Status StoreOwnSetting(Connection& db, const char* key, const std::string& value) {
  return db.Run("INSERT INTO headrace_metadata VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2",
                {key, value});
}

absl::StatusOr<std::string> LakeSetting(Connection& db, const char* key) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT value FROM ducklake_metadata WHERE key = ? AND scope IS NULL", {key}));
  return rows.empty() ? "" : rows[0][0].text();
}

absl::StatusOr<std::string> ReadLakeId(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows first,
                            db.Query("SELECT schema_uuid FROM ducklake_schema ORDER BY schema_id LIMIT 1"));
  if (first.empty()) return absl::DataLossError("the catalog has no schema");
  return first[0][0].text();
}

absl::StatusOr<std::string> DatabaseIdentity(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT concat_ws('/', system_identifier, d.oid, CAST(to_regclass('ducklake_metadata') AS oid)) "
          "FROM pg_control_system(), pg_database d WHERE datname = current_database()"));
  return rows.at(0)[0].text();
}

absl::Status WriteFence(Connection& db) {
  return db.Run("UPDATE headrace_metadata SET value = ? WHERE key = 'fence'", {RandomId()});
}

absl::Status MarkCommit(Connection& db, int64_t writer, int64_t number, bool tidy) {
  const absl::Time now = WallNow();
  if (tidy) {
    HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_writer WHERE committed_at < ?",
                                    {absl::ToUnixMicros(now - absl::Hours(7 * 24))}));
  }
  return db.Run(
      "INSERT INTO headrace_writer VALUES (?1, ?2, ?3) "
      "ON CONFLICT (writer_id) DO UPDATE SET last_commit = ?2, committed_at = ?3",
      {writer, number, absl::ToUnixMicros(now)});
}

absl::StatusOr<int64_t> LastMarkedCommit(Connection& db, int64_t writer) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  return has_own ? db.Number("SELECT last_commit FROM headrace_writer WHERE writer_id = ?", {writer}) : 0;
}

}  // namespace headrace::lake
