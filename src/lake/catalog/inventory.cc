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

absl::StatusOr<std::map<int64_t, std::string>> ReadCompactionMarks(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query(R"(
      SELECT table_id,
        (SELECT max(data_file_id) FROM ducklake_data_file WHERE table_id = t.table_id),
        (SELECT CAST(sum(delete_count) AS BIGINT) FROM ducklake_delete_file WHERE table_id = t.table_id),
        (SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ducklake_sort_info WHERE table_id = t.table_id)
      FROM ducklake_table t WHERE end_snapshot IS NULL)"));
  std::map<int64_t, std::string> marks;
  for (const Row& row : rows) {
    if (!row[1].is_null())
      marks[row[0].integer()] = absl::StrCat(row[1].text(), " ", row[2].text(), " ", row[3].text());
  }
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (!has_own) return marks;
  // Add the published version, because a publish that only inlines deletes changes none of the above.
  HEADRACE_ASSIGN_OR_RETURN(const Rows keyed,
                            db.Query("SELECT table_id, published_version FROM headrace_key"));
  for (const Row& row : keyed) {
    if (const auto mark = marks.find(row[0].integer()); mark != marks.end())
      mark->second += " " + row[1].text();
  }
  return marks;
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
