#include "lake/catalog/files.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/value_text.h"
#include "lake/catalog/table_stats.h"

namespace headrace::lake {
namespace {

// The quoted names of the SQL tables that hold the table's inlined rows.
absl::StatusOr<std::vector<std::string>> InlinedTables(Connection& db, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = ?", {table.id}));
  std::vector<std::string> names;
  for (const Row& row : rows) names.push_back(SqlIdentifier(row[0].text()));
  return names;
}

}  // namespace

absl::Status AppendFiles(Connection& db, NewSnapshot& snapshot, const Table& table,
                         const std::vector<DataFile>& files) {
  if (files.empty()) return absl::OkStatus();
  snapshot.Note(absl::StrCat("inserted_into_table:", table.id));
  for (const DataFile& file : files) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t row_id,
                              AddToTableStats(db, table, file.rows, file.bytes, file.columns));
    const int64_t id = snapshot.TakeFileId();
    HEADRACE_RETURN_IF_ERROR(db.Run(
        "INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, path, path_is_relative, "
        "file_format, record_count, file_size_bytes, footer_size, row_id_start) "
        "VALUES (?, ?, ?, ?, 1, 'parquet', ?, ?, ?, ?)",
        {id, table.id, snapshot.id(), file.name, file.rows, file.bytes, file.footer_bytes, row_id}));
    for (const ColumnStats& column : file.columns) {
      HEADRACE_RETURN_IF_ERROR(
          db.Run("INSERT INTO ducklake_file_column_stats VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                 {id, table.id, column.column_id, column.bytes, column.values, column.nulls, column.min,
                  column.max, column.has_nan}));
    }
  }
  return absl::OkStatus();
}

// As after DuckDB's own DELETE, the table's statistics stay as they are: older snapshots are read by them
// too.
absl::Status DeleteAllRows(Connection& db, NewSnapshot& snapshot, const Table& table) {
  const auto end_rows = [&](const std::string& from, const std::string& condition) {
    return db.Any(absl::StrCat("UPDATE ", from,
                               " SET end_snapshot = ?1 WHERE end_snapshot IS NULL AND begin_snapshot < ?1",
                               condition, " RETURNING 1"),
                  {snapshot.id()});
  };
  for (const char* files : {"ducklake_data_file", "ducklake_delete_file"}) {
    HEADRACE_ASSIGN_OR_RETURN(const bool any, end_rows(files, absl::StrCat(" AND table_id = ", table.id)));
    if (any) snapshot.Note(absl::StrCat("deleted_from_table:", table.id));
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> inlined, InlinedTables(db, table));
  for (const std::string& name : inlined) {
    HEADRACE_ASSIGN_OR_RETURN(const bool any, end_rows(name, ""));
    if (any) snapshot.Note(absl::StrCat("inlined_delete:", table.id));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ListedFile>> ListFiles(Connection& db, const Table& table, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT path, path_is_relative, record_count, file_size_bytes, "
                                     "row_id_start FROM ducklake_data_file "
                                     "WHERE " HEADRACE_LIVE " AND table_id = ?2 ORDER BY row_id_start",
                                     {snapshot, table.id}));
  std::vector<ListedFile> files;
  for (const Row& row : rows)
    files.push_back(
        {JoinPath(table.folder, row[0], row[1]), row[2].integer(), row[3].integer(), row[4].integer()});
  return files;
}

absl::Status CheckReadable(Connection& db, const Table& table, int64_t snapshot) {
  const std::string live = absl::StrCat(" WHERE " HEADRACE_LIVE " AND table_id = ", table.id);
  const std::string files = "ducklake_data_file" + live;
  std::vector<std::pair<std::string_view, std::string>> features = {
      {"delete files",
       "ducklake_delete_file" + live + " AND data_file_id IN (SELECT data_file_id FROM " + files + ")"},
      {"encrypted files", files + " AND encryption_key IS NOT NULL"},
      {"files with a name mapping", files + " AND mapping_id IS NOT NULL"},
      {"partial files, which also hold rows of later snapshots", files + " AND partial_max > ?1"},
      {"rewritten files, which carry their own row ids", files + " AND row_id_start IS NULL"},
      {"files that are not Parquet", files + " AND lower(file_format) <> 'parquet'"}};
  const std::string deletes = absl::StrCat("ducklake_inlined_delete_", table.id);
  HEADRACE_ASSIGN_OR_RETURN(const bool has_deletes, db.HasTable(deletes));
  if (has_deletes) {
    features.emplace_back(
        "inlined deletes",
        deletes + " WHERE begin_snapshot <= ?1 AND file_id IN (SELECT data_file_id FROM " + files + ")");
  }
  for (const auto& [feature, source] : features) {
    HEADRACE_ASSIGN_OR_RETURN(const bool used, db.Any("SELECT 1 FROM " + source + " LIMIT 1", {snapshot}));
    if (used) {
      return absl::UnimplementedError(absl::StrCat("table ", Quoted(table.name.ToString()), " has ", feature,
                                                   "; this version cannot read those, but DuckDB can"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::set<std::string>> KnownFileNames(Connection& db, const std::string& prefix) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT path FROM ducklake_data_file WHERE path LIKE ?1 UNION ALL "
                                "SELECT path FROM ducklake_files_scheduled_for_deletion WHERE path LIKE ?1",
                                {"%" + prefix + "%"}));
  std::set<std::string> names;
  for (const Row& row : rows) {
    const std::string path = row[0].text();
    names.insert(path.substr(path.rfind('/') + 1));
  }
  return names;
}

}  // namespace headrace::lake
