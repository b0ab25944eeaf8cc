#include "lake/catalog/inlined.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "columnar/value_text.h"

namespace headrace::lake {
namespace {

constexpr size_t kMaxInlinedColumns = 900;  // Within the 999 parameters that every SQLite takes.

// PostgreSQL keeps up to 24 bytes of each value in the row itself, which must fit a page.
constexpr size_t kMaxPostgresColumns = 300;
constexpr size_t kMaxPostgresName = 63;

bool FitsSqlTable(const Columns& columns, Dialect dialect) {
  constexpr std::string_view kPostgresOwn[] = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"};
  return columns.size() <= kMaxInlinedColumns && std::ranges::none_of(columns, [&](const Column& column) {
           const std::string name = absl::AsciiStrToLower(column.name);
           if (dialect == Dialect::kPostgres &&
               (name.size() > kMaxPostgresName || std::ranges::count(kPostgresOwn, name) > 0)) {
             return true;
           }
           return name == "row_id" || name == "begin_snapshot" || name == "end_snapshot" ||
                  name.starts_with("_ducklake_internal_");
         });
}

// As DuckDB's extension has them.
std::string_view InlinedType(const Column& column, Dialect dialect) {
  if (dialect == Dialect::kSqlite) {
    const InlinedForm form = InlinedFormOf(column);
    return form == InlinedForm::kInteger ? "BIGINT" : form == InlinedForm::kText ? "VARCHAR" : "BLOB";
  }
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"boolean", "BOOLEAN"},   {"int8", "SMALLINT"},
      {"int16", "SMALLINT"},    {"int32", "INTEGER"},
      {"int64", "BIGINT"},      {"uint8", "INTEGER"},
      {"uint16", "INTEGER"},    {"uint32", "BIGINT"},
      {"float32", "REAL"},      {"float64", "DOUBLE PRECISION"},
      {"time", "TIME"},         {"timetz", "TIMETZ"},
      {"interval", "INTERVAL"}, {"uuid", "UUID"},
      {"varchar", "BYTEA"},     {"json", "BYTEA"},
      {"blob", "BYTEA"}};
  for (const auto& [ours, theirs] : kTypes) {
    if (column.type == ours) return theirs;
  }
  // Another program may have written the type, so it becomes SQL only once it has been read as one.
  const bool is_decimal = column.type.starts_with("decimal(") && ArrowTypeOf(column).ok();
  return is_decimal ? std::string_view(column.type) : "VARCHAR";
}

absl::StatusOr<std::string> CreateInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  // A new version even if the columns are old, since readers cache the list of these tables by it.
  HEADRACE_ASSIGN_OR_RETURN(const int64_t version, NoteSchemaVersion(db, snapshot, table.id));
  std::string name = absl::StrCat("ducklake_inlined_data_", table.id, "_", version);
  std::string sql =
      absl::StrCat("CREATE TABLE ", name, " (row_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT");
  for (const Column& column : table.columns) {
    absl::StrAppend(&sql, ", ", SqlIdentifier(column.name), " ", InlinedType(column, db.dialect()));
  }
  HEADRACE_RETURN_IF_ERROR(db.Run(sql + ")"));
  if (table.key) {  // A publish ends rows by their ids.
    HEADRACE_RETURN_IF_ERROR(db.Run(
        absl::StrCat("CREATE INDEX headrace_rows_of_", table.id, "_", version, " ON ", name, " (row_id)")));
  }
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_inlined_data_tables VALUES (?, ?, ?)", {table.id, name, version}));
  return name;
}

}  // namespace

absl::StatusOr<Columns> InlinedTable::ReadColumns(Connection& db) const {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows since,
      db.Query(
          // Without the first two, DuckDB too takes the columns that the table was created with.
          "SELECT coalesce((SELECT min(begin_snapshot) FROM ducklake_schema_versions WHERE table_id = ?1 AND "
          "schema_version = ?2), "
          "(SELECT min(snapshot_id) FROM ducklake_snapshot WHERE schema_version = ?2), "
          "(SELECT min(begin_snapshot) FROM ducklake_table WHERE table_id = ?1))",
          {table_id, schema_version}));
  if (since.empty() || since[0][0].is_null())
    return absl::DataLossError("the catalog has lost the schema version of " + sql_name);
  return lake::ReadColumns(db, table_id, since[0][0].integer());
}

absl::StatusOr<std::vector<InlinedTable>> ListInlinedTables(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT schema_version, table_name FROM ducklake_inlined_data_tables "
                                     "WHERE table_id = ? ORDER BY schema_version",
                                     {table_id}));
  std::vector<InlinedTable> tables;
  for (const Row& row : rows) tables.push_back({table_id, row[0].integer(), SqlIdentifier(row[1].text())});
  return tables;
}

absl::StatusOr<int64_t> CountInlined(Connection& db, int64_t table_id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table_id));
  int64_t total = 0;
  for (const InlinedTable& table : tables) {
    HEADRACE_ASSIGN_OR_RETURN(
        const int64_t rows,
        db.Number("SELECT count(*) FROM " + table.sql_name + " WHERE " HEADRACE_LIVE, {snapshot}));
    total += rows;
  }
  return total;
}

bool CanInline(const Columns& columns, Dialect dialect) {
  if (dialect == Dialect::kPostgres && columns.size() > kMaxPostgresColumns) return false;
  // The last two would hide SQLite's own row numbers, by which DuckDB and a flush go through the rows.
  return FitsSqlTable(columns, dialect) && std::ranges::all_of(columns, [](const Column& column) {
           const std::string name = absl::AsciiStrToLower(column.name);
           return column.children.empty() && name != "rowid" && name != "_rowid_";
         });
}

InlinedForm InlinedFormOf(const Column& column) {
  constexpr std::string_view kIntegers[] = {"boolean", "int8",  "int16",  "int32",
                                            "int64",   "uint8", "uint16", "uint32"};
  if (std::ranges::find(kIntegers, column.type) != std::end(kIntegers)) return InlinedForm::kInteger;
  return column.type == "blob" ? InlinedForm::kBlob : InlinedForm::kText;
}

absl::StatusOr<std::string> PrepareInlinedInsert(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table.id));
  std::string name;
  if (!tables.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(const Columns columns, tables.back().ReadColumns(db));
    if (SignatureOf(columns) == SignatureOf(table.columns)) name = tables.back().sql_name;
  }
  if (name.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(name, CreateInlinedTable(db, snapshot, table));
  }
  std::string sql = absl::StrCat("INSERT INTO ", name, " VALUES (?, ?, ?");
  for (size_t i = 0; i < table.columns.size(); ++i) sql += ", ?";
  return sql + ")";
}

absl::Status RenewInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table.id));
  if (tables.empty() || !FitsSqlTable(table.columns, db.dialect())) return absl::OkStatus();
  return CreateInlinedTable(db, snapshot, table).status();
}

}  // namespace headrace::lake
