#include "lake/catalog/inventory.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::StatusOr<std::map<int64_t, TableName>> ListLiveTables(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query(R"(
      SELECT table_id, schema_name, table_name FROM ducklake_table t JOIN ducklake_schema s USING (schema_id)
      WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL)"));
  std::map<int64_t, TableName> tables;
  for (const Row& row : rows) tables[row[0].integer()] = {row[1].text(), row[2].text()};
  return tables;
}

absl::StatusOr<std::string> ReadCompactionMark(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query(R"(SELECT
      (SELECT max(data_file_id) FROM ducklake_data_file WHERE table_id = ?1),
      (SELECT CAST(sum(delete_count) AS BIGINT) FROM ducklake_delete_file WHERE table_id = ?1),
      (SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ducklake_sort_info WHERE table_id = ?1),
      (SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ducklake_partition_info WHERE table_id = ?1))",
                                                      {table_id}));
  const Row& row = rows.at(0);
  if (row[0].is_null()) return "";
  std::string mark = absl::StrCat(row[0].text(), " ", row[1].text(), " ", row[2].text(), " ", row[3].text());
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return mark;
  // Add the published version, because a publish that only inlines deletes changes none of the above.
  HEADRACE_ASSIGN_OR_RETURN(
      const int64_t published,
      db.Number("SELECT published_version FROM headrace_key WHERE table_id = ?", {table_id}));
  return absl::StrCat(mark, " ", published);
}

absl::StatusOr<Rows> ReadAutoCompactSettings(Connection& db) {
  return db.Query(
      "SELECT scope, scope_id, value FROM ducklake_metadata WHERE key = 'auto_compact' ORDER BY 1, 2");
}

absl::StatusOr<std::vector<TableStorage>> MeasureStorage(Connection& db, std::optional<int64_t> table_id) {
  const auto to_storage = [](const Row& row) {
    return TableStorage{TableName{row[0].text(), row[1].text()}.ToString(),
                        static_cast<uint64_t>(row[2].integer()), static_cast<uint64_t>(row[3].integer())};
  };
  return db.List(R"(
      SELECT schema_name, table_name,
        sum(CASE WHEN f.end_snapshot IS NULL THEN file_size_bytes ELSE 0 END),
        sum(CASE WHEN f.end_snapshot IS NULL THEN 0 ELSE file_size_bytes END)
      FROM ducklake_table t JOIN ducklake_schema s USING (schema_id) JOIN ducklake_data_file f USING (table_id)
      WHERE table_id BETWEEN ? AND ? AND t.end_snapshot IS NULL AND s.end_snapshot IS NULL GROUP BY 1, 2)",
                 {table_id.value_or(0), table_id.value_or(INT64_MAX)}, to_storage);
}

absl::StatusOr<std::vector<std::string>> FindDamage(Connection& db) {
  std::vector<std::string> damage;
  if (db.dialect() != Dialect::kSqlite) return damage;
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("PRAGMA quick_check"));
  for (const Row& row : rows) {
    if (row[0].text() != "ok") damage.push_back(row[0].text());
  }
  return damage;
}

absl::StatusOr<std::vector<ClaimedFile>> ListClaimedFiles(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(auto folders, AllTableFolders(db));
  const auto to_file = [&](const Row& row) {
    return ClaimedFile{JoinPath(folders[row[0].integer()], row[1], row[2]), row[3].integer(),
                       row[4].integer(), row[5], !row[6].is_null()};
  };
  return db.List(
      "SELECT table_id, path, path_is_relative, record_count, file_size_bytes, footer_size, encryption_key "
      "FROM ducklake_data_file UNION ALL "
      "SELECT table_id, path, path_is_relative, delete_count, file_size_bytes, footer_size, encryption_key "
      "FROM ducklake_delete_file WHERE lower(format) = 'parquet'",
      {}, to_file);
}

absl::StatusOr<std::vector<WaitingRows>> ListWaitingRows(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return std::vector<WaitingRows>();
  const auto to_waiting = [](const Row& row) {
    return WaitingRows{row[0].integer(), row[1].optional_text(), row[2].text(), row[3].text(),
                       row[4].integer()};
  };
  return db.List(
      "SELECT table_id, label, staging_id, name, 0 FROM headrace_prepared_file "
      "JOIN headrace_prepared USING (staging_id) UNION ALL "
      "SELECT table_id, NULL, staging_id, name, version FROM headrace_version "
      "LEFT JOIN headrace_version_file USING (table_id, version) WHERE headrace_version.row_count > 0",
      {}, to_waiting);
}

}  // namespace headrace::lake
