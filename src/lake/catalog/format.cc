#include "lake/catalog/format.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/migration.h"
#include "lake/catalog/snapshot.h"
#include "lake/catalog/tables.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {
namespace {

constexpr char kDuckLakeVersion[] = "1.0";
constexpr char kOwnVersion[] = "2";
constexpr char kFirstOwnVersion[] = "1";

// A column's last character may give its type. A `*` before it puts it in the primary key.
struct SqlType {
  std::string_view mark;
  std::string_view sqlite;
  std::string_view postgres;
};
constexpr SqlType kSqlTypes[] = {{"$", "VARCHAR", "VARCHAR"}, {"#", "BLOB", "BYTEA"},
                                 {"%", "VARCHAR", "BYTEA"},  // Text that may hold any byte.
                                 {"?", "BIGINT", "BOOLEAN"},  {"@", "VARCHAR", "TIMESTAMPTZ"},
                                 {"~", "VARCHAR", "UUID"},    {"", "BIGINT", "BIGINT"}};

struct SqlLayout {
  std::string_view name;
  std::string_view columns;
};

// DuckDB inserts by position, so these must stay exactly as the DuckLake specification lists them.
constexpr SqlLayout kDuckLakeTables[] = {
    {"metadata", "key$ value$ scope$ scope_id"},
    {"snapshot", "*snapshot_id snapshot_time@ schema_version next_catalog_id next_file_id"},
    {"snapshot_changes", "*snapshot_id changes_made$ author$ commit_message$ commit_extra_info$"},
    {"schema", "*schema_id schema_uuid~ begin_snapshot end_snapshot schema_name$ path$ path_is_relative?"},
    {"schema_versions", "begin_snapshot schema_version table_id"},
    {"table",
     "table_id table_uuid~ begin_snapshot end_snapshot schema_id table_name$ path$ path_is_relative?"},
    {"view",
     "view_id view_uuid~ begin_snapshot end_snapshot schema_id view_name$ dialect$ sql$ column_aliases$"},
    {"column",
     "column_id begin_snapshot end_snapshot table_id column_order column_name$ column_type$ initial_default$ "
     "default_value$ nulls_allowed? parent_column default_value_type$ default_value_dialect$"},
    {"tag", "object_id begin_snapshot end_snapshot key$ value$"},
    {"column_tag", "table_id column_id begin_snapshot end_snapshot key$ value$"},
    {"data_file",
     "*data_file_id table_id begin_snapshot end_snapshot file_order path$ path_is_relative? file_format$ "
     "record_count file_size_bytes footer_size row_id_start partition_id encryption_key$ mapping_id "
     "partial_max"},
    {"delete_file",
     "*delete_file_id table_id begin_snapshot end_snapshot data_file_id path$ path_is_relative? format$ "
     "delete_count file_size_bytes footer_size encryption_key$ partial_max"},
    {"files_scheduled_for_deletion", "data_file_id path$ path_is_relative? schedule_start@"},
    {"inlined_data_tables", "table_id table_name$ schema_version"},
    {"column_mapping", "mapping_id table_id type$"},
    {"name_mapping", "mapping_id column_id source_name$ target_field_id parent_column is_partition?"},
    {"table_stats", "table_id record_count next_row_id file_size_bytes"},
    {"table_column_stats",
     "table_id column_id contains_null? contains_nan? min_value$ max_value$ extra_stats$"},
    {"file_column_stats",
     "data_file_id table_id column_id column_size_bytes value_count null_count min_value$ max_value$ "
     "contains_nan? extra_stats$"},
    {"file_variant_stats",
     "data_file_id table_id column_id variant_path$ shredded_type$ column_size_bytes value_count null_count "
     "min_value$ max_value$ contains_nan? extra_stats$"},
    {"partition_info", "partition_id table_id begin_snapshot end_snapshot"},
    {"partition_column", "partition_id table_id partition_key_index column_id transform$"},
    {"file_partition_value", "data_file_id table_id partition_key_index partition_value$"},
    {"sort_info", "sort_id table_id begin_snapshot end_snapshot"},
    {"sort_expression", "sort_id table_id sort_key_index expression$ dialect$ sort_direction$ null_order$"},
    {"macro", "schema_id macro_id macro_name$ begin_snapshot end_snapshot"},
    {"macro_impl", "macro_id impl_id dialect$ sql$ type$"},
    {"macro_parameters",
     "macro_id impl_id column_id parameter_name$ parameter_type$ default_value$ default_value_type$"},
};

// docs/stored-format.md says what these hold. They are format version 2, and must never change within it.
constexpr SqlLayout kOwnTables[] = {
    {"metadata", "*key$ value$"},
    {"lease", "*name$ writer_id epoch expires_at"},
    {"writer", "*writer_id last_commit committed_at"},
    {"label_log", "*log_id table_id snapshot_id expires_at indexed_through round_through round_hash labels#"},
    {"label_index", "*hash *log_id"},
    {"file", "*data_file_id first_row_id last_row_id sorted_by$ run_id"},
    {"position", "*table_id *name% value%"},
    {"prepared",
     "*table_id *label% fingerprint% row_count byte_count expires_at staging_id$ table_columns$ replaces "
     "position_name% position_expected% position_value% attempt"},
    {"prepared_file", "*staging_id$ *file_index name$ row_count byte_count footer_size sorted_by$"},
    {"prepared_stats",
     "*staging_id$ *file_index *column_id byte_count value_count null_count min_value$ max_value$ "
     "contains_nan"},
    {"key",
     "*table_id key_columns$ sequence_column buckets column_types$ partition_id committed_version "
     "published_version checked_snapshot has_foreign_rows"},
    {"version",
     "table_id version replaces load_count row_count log_id committed_at byte_count packed# checksum"},
    {"version_file", "*table_id *version *file_index staging_id$ name$ row_count"},
    {"key_index", "*data_file_id table_id path$ byte_count"},
    {"deleted_key", "*table_id *key_bytes# sequence_bytes# expires_at"},
};

// These keep a commit's time from growing with the lake.
constexpr std::string_view kIndexes[] = {
    "headrace_columns_by_table ON ducklake_column (table_id)",
    "headrace_files_by_table ON ducklake_data_file (table_id, end_snapshot)",
    "headrace_file_stats_by_column ON ducklake_file_column_stats (table_id, column_id)",
    "headrace_table_stats_by_column ON ducklake_table_column_stats (table_id, column_id)",
    "headrace_file_stats_by_file ON ducklake_file_column_stats (data_file_id)",
    "headrace_scheduled_files_by_id ON ducklake_files_scheduled_for_deletion (data_file_id)",
    "headrace_delete_files_by_table ON ducklake_delete_file (table_id, end_snapshot)",
    "headrace_delete_files_by_file ON ducklake_delete_file (data_file_id)",
    "headrace_partition_values_by_file ON ducklake_file_partition_value (data_file_id)",
    "headrace_versions_by_table ON headrace_version (table_id, version)",
    "headrace_deleted_keys_by_age ON headrace_deleted_key (expires_at)",
};

absl::Status Create(Connection& db, std::string_view prefix, const SqlLayout& table) {
  const bool is_sqlite = db.dialect() == Dialect::kSqlite;
  std::vector<std::string> parts;
  std::vector<std::string> key;
  for (std::string_view column : absl::StrSplit(table.columns, ' ')) {
    const bool in_key = absl::ConsumePrefix(&column, "*");
    const SqlType& type = *std::ranges::find_if(
        kSqlTypes, [&](const SqlType& each) { return absl::ConsumeSuffix(&column, each.mark); });
    const std::string name = absl::StrCat("\"", column, "\"");
    // A key of one INTEGER is the table's own order, and so costs a commit no page of an index.
    const std::string_view in_sqlite = in_key && type.mark.empty() ? "INTEGER" : type.sqlite;
    parts.push_back(absl::StrCat(name, " ", is_sqlite ? in_sqlite : type.postgres));
    if (in_key) key.push_back(name);
  }
  if (!key.empty()) parts.push_back(absl::StrCat("PRIMARY KEY (", absl::StrJoin(key, ", "), ")"));
  return db.Run(absl::StrCat("CREATE TABLE ", prefix, table.name, " (", absl::StrJoin(parts, ", "), ")",
                             is_sqlite && key.size() > 1 ? " WITHOUT ROWID" : ""));
}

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

absl::Status CreateCatalog(Connection& db, const std::string& data_path) {
  for (const SqlLayout& table : kDuckLakeTables) HEADRACE_RETURN_IF_ERROR(Create(db, "ducklake_", table));
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_metadata (key, value) VALUES ('version', ?), ('created_by', ?), "
             "('data_path', ?), ('encrypted', 'false')",
             {kDuckLakeVersion, "Headrace " HEADRACE_VERSION, data_path}));
  NewSnapshot first = NewSnapshot::First();
  HEADRACE_RETURN_IF_ERROR(CreateSchema(db, first, kDefaultSchema).status());
  HEADRACE_RETURN_IF_ERROR(first.Store(db).status());
  return PrepareForWriting(db, {data_path, data_path});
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

absl::Status PrepareForWriting(Connection& db, const DataPathChange& data_path) {
  // Again, because a newer program may have upgraded the lake since it was opened.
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
  if (version) return version == kFirstOwnVersion ? MigrateFromVersion1(db) : absl::OkStatus();
  for (const SqlLayout& table : kOwnTables) HEADRACE_RETURN_IF_ERROR(Create(db, "headrace_", table));
  for (const std::string_view index : kIndexes) {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("CREATE INDEX IF NOT EXISTS ", index)));
  }
  return db.Run("INSERT INTO headrace_metadata VALUES ('version', ?), ('fence', ''), ('epoch', '0')",
                {kOwnVersion});
}

absl::StatusOr<std::optional<std::string>> OwnSetting(Connection& db, const char* key) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return std::nullopt;
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT value FROM headrace_metadata WHERE key = ?", {key}));
  return rows.empty() ? std::nullopt : rows[0][0].optional_text();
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
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows first, db.Query("SELECT schema_uuid FROM ducklake_schema ORDER BY schema_id LIMIT 1", {}));
  if (first.empty()) return absl::DataLossError("the catalog has no schema");
  return first[0][0].text();
}

absl::StatusOr<std::string> DatabaseIdentity(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT concat_ws('/', system_identifier, d.oid, CAST(to_regclass('ducklake_metadata') AS oid)) "
          "FROM pg_control_system(), pg_database d WHERE datname = current_database()",
          {}));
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
      "INSERT INTO headrace_writer VALUES (?1, ?2, ?3) ON CONFLICT (writer_id) DO UPDATE SET last_commit = "
      "?2, "
      "committed_at = ?3",
      {writer, number, absl::ToUnixMicros(now)});
}

absl::StatusOr<int64_t> LastMarkedCommit(Connection& db, int64_t writer) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  return has_own ? db.Number("SELECT last_commit FROM headrace_writer WHERE writer_id = ?", {writer}) : 0;
}

}  // namespace headrace::lake
