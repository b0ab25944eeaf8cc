#include "lake/catalog/connection.h"

#include <absl/strings/str_cat.h>

namespace headrace::lake {
namespace {

// Statements come in a few sizes, so that the database has only those to prepare.
constexpr size_t kRowsPerInsert[] = {32, 8, 1};
constexpr size_t kMostCellsPerInsert = 1024;

std::string InsertSql(std::string_view table, size_t width, size_t rows) {
  const std::string row = ParameterList(width);
  std::string sql = absl::StrCat("INSERT INTO ", table, " VALUES ", row);
  for (size_t i = 1; i < rows; ++i) sql.append(",").append(row);
  return sql;
}

}  // namespace

absl::StatusOr<bool> Connection::HasTable(const std::string& name) {
  if (own_tables_.contains(name)) return true;
  HEADRACE_ASSIGN_OR_RETURN(const bool exists, LookForTable(name));
  if (exists && name.starts_with("headrace_")) own_tables_.insert(name);
  return exists;
}

absl::Status Connection::InsertRows(std::string_view table, size_t width, Cells cells) {
  for (const size_t rows : kRowsPerInsert) {
    const size_t step = rows * width;
    if (step > cells.size() || (rows > 1 && step > kMostCellsPerInsert)) continue;
    const std::string sql = InsertSql(table, width, rows);
    for (; cells.size() >= step; cells = cells.subspan(step))
      HEADRACE_RETURN_IF_ERROR(Execute(sql, cells.first(step)));
  }
  return absl::OkStatus();
}

std::string ParameterList(size_t count) {
  std::string list = "(?";
  for (size_t i = 1; i < count; ++i) list += ",?";
  return list + ")";
}

std::string ListSql(const Connection& db, std::string_view parameter, bool as_integers) {
  if (db.dialect() == Dialect::kSqlite) return absl::StrCat("(SELECT value FROM json_each(", parameter, "))");
  return absl::StrCat("(SELECT CAST(value AS ", as_integers ? "BIGINT" : "VARCHAR",
                      ") FROM json_array_elements_text(CAST(CAST(", parameter, " AS VARCHAR) AS json)))");
}

std::string HasNameSql(const Connection& db, std::string_view column, std::string_view parameter) {
  // SQLite's index cannot be on lower(), which changes more letters in programs that were built with ICU.
  if (db.dialect() == Dialect::kSqlite) return absl::StrCat(column, " = ", parameter, " COLLATE NOCASE");
  return absl::StrCat("lower(", column, ") = ", parameter);
}

}  // namespace headrace::lake
