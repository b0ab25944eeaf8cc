#include "lake/catalog/inlined.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "columnar/value_text.h"

namespace headrace::lake {
namespace {

constexpr size_t kMaxInlinedColumns = 900;  // Within the 999 parameters that every SQLite takes.

bool FitsSqlTable(const Columns& columns) {
  return columns.size() <= kMaxInlinedColumns && std::ranges::none_of(columns, [](const Column& column) {
           const std::string name = absl::AsciiStrToLower(column.name);
           return name == "row_id" || name == "begin_snapshot" || name == "end_snapshot" ||
                  name.starts_with("_ducklake_internal_");
         });
}

absl::StatusOr<std::string> CreateInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  // A new version even if the columns are old, since readers cache the list of these tables by it.
  HEADRACE_ASSIGN_OR_RETURN(const int64_t version, NoteSchemaVersion(db, snapshot, table.id));
  std::string name = absl::StrCat("ducklake_inlined_data_", table.id, "_", version);
  std::string sql =
      absl::StrCat("CREATE TABLE ", name, " (row_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT");
  for (const Column& column : table.columns) {
    const InlinedForm form = InlinedFormOf(column);
    absl::StrAppend(&sql, ", ", SqlIdentifier(column.name),
                    form == InlinedForm::kInteger ? " BIGINT"
                    : form == InlinedForm::kText  ? " VARCHAR"
                                                  : " BLOB");
  }
  HEADRACE_RETURN_IF_ERROR(db.Run(sql + ")"));
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_inlined_data_tables VALUES (?, ?, ?)", {table.id, name, version}));
  return name;
}

}  // namespace

absl::StatusOr<Columns> InlinedTable::ReadColumns(Connection& db) const {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows since,
      db.Query(
          "SELECT begin_snapshot FROM ducklake_schema_versions WHERE table_id = ?1 AND schema_version = ?2 "
          "UNION ALL SELECT snapshot_id FROM ducklake_snapshot WHERE schema_version = ?2 LIMIT 1",
          {table_id, schema_version}));
  if (since.empty()) return absl::DataLossError("the catalog has lost the schema version of " + sql_name);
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

bool CanInline(const Columns& columns) {
  // The last two would hide SQLite's own row numbers, by which DuckDB and a flush go through the rows.
  return FitsSqlTable(columns) && std::ranges::all_of(columns, [](const Column& column) {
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
  if (tables.empty() || !FitsSqlTable(table.columns)) return absl::OkStatus();
  return CreateInlinedTable(db, snapshot, table).status();
}

}  // namespace headrace::lake
