#include "lake/catalog/inlined.h"

#include <algorithm>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/status.h"
#include "lake/catalog/table_stats.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

constexpr size_t kMaxInlinedColumns = 1990;  // SQLite takes 2,000 in a table, and in the result of a query.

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

// The SQL type in which DuckDB's extension stores the column's inlined values.
std::string InlinedType(const Column& column, Dialect dialect) {
  if (dialect == Dialect::kSqlite) {
    const InlinedForm form = InlinedFormOf(column);
    if (form == InlinedForm::kInteger) return "BIGINT";
    return form == InlinedForm::kText ? "VARCHAR" : "BLOB";
  }
  using enum TypeId;
  constexpr std::pair<TypeId, std::string_view> kTypes[] = {
      {kBoolean, "BOOLEAN"}, {kInt8, "SMALLINT"},           {kInt16, "SMALLINT"}, {kInt32, "INTEGER"},
      {kInt64, "BIGINT"},    {kUint8, "INTEGER"},           {kUint16, "INTEGER"}, {kUint32, "BIGINT"},
      {kFloat, "REAL"},      {kDouble, "DOUBLE PRECISION"}, {kTime, "TIME"},      {kInterval, "INTERVAL"},
      {kUuid, "UUID"},       {kVarchar, "BYTEA"},           {kJson, "BYTEA"},     {kBlob, "BYTEA"}};
  for (const auto& [ours, theirs] : kTypes) {
    if (column.type == ours) return std::string(theirs);
  }
  if (column.type.id() == kDecimal) return SqlTypeName(*column.type.ToArrow());
  return column.type == LogicalType::FromDuckLakeName("timetz") ? "TIMETZ" : "VARCHAR";
}

absl::StatusOr<std::string> CreateInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  // Start a new schema version even if the columns are unchanged, since readers cache the list of these
  // tables by version.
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

bool MayBeLong(const Column& column) {
  return !column.children.empty() || column.type == TypeId::kVarchar || column.type == TypeId::kJson ||
         column.type == TypeId::kBlob;
}

// Adds the terms in pairs, because SQLite limits the depth of an expression.
std::string SumSql(std::span<const std::string> terms) {
  if (terms.size() == 1) return terms[0];
  const size_t half = terms.size() / 2;
  return absl::StrCat("(", SumSql(terms.first(half)), " + ", SumSql(terms.subspan(half)), ")");
}

// Whether a value within a list, struct or map has a text that DuckDB surely reads back as it was.
bool HasPlainText(const Column& part) {
  using enum TypeId;
  if (part.type == kMap && part.children[0].type != kVarchar) return false;
  return part.type != kBlob && part.type != kJson && part.type != kInterval &&
         std::ranges::all_of(part.children, HasPlainText);
}

// The SQL for a row's place in a table with these columns.
std::string PlaceColumn(const Columns& columns, Dialect dialect) {
  if (dialect == Dialect::kPostgres) return "row_id + 1";
  for (const char* name : {"_rowid_", "rowid"}) {
    const auto hides = [&](const Column& column) { return absl::EqualsIgnoreCase(column.name, name); };
    if (std::ranges::none_of(columns, hides)) return name;
  }
  return "oid";
}

}  // namespace

absl::StatusOr<Columns> InlinedTable::ReadColumns(Connection& db) const {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows since,
      db.Query(
          // Without the first two, DuckDB too takes the columns that the table was created with.
          "SELECT coalesce((SELECT min(begin_snapshot) FROM ducklake_schema_versions "
          "WHERE table_id = ?1 AND schema_version = ?2), "
          "(SELECT min(snapshot_id) FROM ducklake_snapshot WHERE schema_version = ?2), "
          "(SELECT min(begin_snapshot) FROM ducklake_table WHERE table_id = ?1))",
          {table_id, schema_version}));
  if (since.empty() || since[0][0].is_null())
    return absl::DataLossError("the catalog has lost the schema version of " + sql_name);
  return lake::ReadColumns(db, table_id, since[0][0].integer());
}

absl::StatusOr<bool> InlinedTable::HasRows(Connection& db, int64_t added_by,
                                           std::optional<int64_t> live_at) const {
  return db.Any("SELECT 1 FROM " + sql_name +
                    " WHERE begin_snapshot <= ? AND (end_snapshot IS NULL OR end_snapshot > ?) LIMIT 1",
                {added_by, live_at.value_or(-1)});
}

absl::Status InlinedTable::EachRow(Connection& db, const Columns& columns, std::optional<int64_t> live_at,
                                   int64_t after_place, int64_t max_rows, std::span<const int64_t> row_ids,
                                   absl::FunctionRef<bool(Cells)> visit) const {
  const std::string place = PlaceColumn(columns, db.dialect());
  std::vector parameters = {Cell::Integer(live_at.value_or(0)), Cell::Integer(after_place),
                            Cell::Integer(max_rows)};
  const std::string list = absl::StrCat("[", absl::StrJoin(row_ids, ","), "]");
  std::string chosen;
  if (!row_ids.empty()) {
    parameters.push_back(Cell::Text(list));
    chosen = " AND row_id IN " + ListSql(db, "?4", /*as_integers=*/true);
  }
  const std::string_view limit =
      db.dialect() == Dialect::kPostgres ? " FETCH FIRST (?3) ROWS WITH TIES" : " LIMIT ?3";
  return db.Each(absl::StrCat("SELECT *, ", place, " FROM ", sql_name, " WHERE ", place, " > ?2",
                              live_at ? " AND " HEADRACE_LIVE : "", chosen, " ORDER BY ", place, limit),
                 parameters, visit);
}

absl::StatusOr<InlinedTable::Ends> InlinedTable::ReadEndsAfter(Connection& db, int64_t snapshot) const {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT row_id, begin_snapshot, end_snapshot FROM " + sql_name +
                                         " WHERE begin_snapshot <= ?1 AND end_snapshot > ?1",
                                     {snapshot}));
  Ends ends;
  for (const Row& row : rows) ends[{row[0].integer(), row[1].integer()}] = row[2].integer();
  return ends;
}

absl::StatusOr<std::vector<InlinedTable>> ListInlinedTables(Connection& db, int64_t table_id) {
  const auto to_table = [&](const Row& row) {
    return InlinedTable{table_id, row[0].integer(), SqlIdentifier(row[1].text())};
  };
  return db.List(
      "SELECT schema_version, table_name FROM ducklake_inlined_data_tables "
      "WHERE table_id = ? ORDER BY schema_version",
      {table_id}, to_table);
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

absl::StatusOr<InlinedSize> MeasureInlined(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table_id));
  InlinedSize size;
  for (const InlinedTable& table : tables) {
    HEADRACE_ASSIGN_OR_RETURN(const bool has_rows, table.HasRows(db, kNewestSnapshot, std::nullopt));
    if (!has_rows) continue;
    HEADRACE_ASSIGN_OR_RETURN(const Columns columns, table.ReadColumns(db));
    std::vector<std::string> terms = {absl::StrCat(8 * (kInlinedBookkeeping + columns.size()))};
    for (const Column& column : columns) {
      if (MayBeLong(column)) terms.push_back("coalesce(octet_length(" + SqlIdentifier(column.name) + "), 0)");
    }
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows groups, db.Query(absl::StrCat("SELECT end_snapshot IS NULL, count(*), sum(", SumSql(terms),
                                                 ") FROM ", table.sql_name, " GROUP BY 1")));
    for (const Row& group : groups) {
      const auto add_to = [&](InlinedSize::Part& part) {
        part.rows += group[1].integer();
        part.bytes += group[2].integer();
      };
      add_to(size.all);
      if (group[0].integer() != 0) add_to(size.live);
    }
  }
  return size;
}

absl::StatusOr<bool> HasInlinedRowWhere(Connection& db, int64_t table_id, const std::string& condition,
                                        std::initializer_list<Value> parameters) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table_id));
  for (const InlinedTable& table : tables) {
    HEADRACE_ASSIGN_OR_RETURN(
        const bool any,
        db.Any("SELECT 1 FROM " + table.sql_name + " WHERE " + condition + " LIMIT 1", parameters));
    if (any) return true;
  }
  return false;
}

absl::StatusOr<bool> HasDeletedInlinedRows(Connection& db, int64_t table_id) {
  return HasInlinedRowWhere(db, table_id, "end_snapshot IS NOT NULL");
}

bool CanInline(const Columns& columns, Dialect dialect) {
  if (dialect == Dialect::kPostgres && columns.size() > kMaxPostgresColumns) return false;
  // A column named rowid or _rowid_ would hide SQLite's own row numbers, by which DuckDB and a flush go
  // through the rows.
  return FitsSqlTable(columns, dialect) && std::ranges::all_of(columns, [](const Column& column) {
           const std::string name = absl::AsciiStrToLower(column.name);
           return (column.children.empty() || HasPlainText(column)) && name != "rowid" && name != "_rowid_";
         });
}

InlinedForm InlinedFormOf(const Column& column) {
  using enum TypeId;
  constexpr TypeId kIntegers[] = {kBoolean, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32};
  if (std::ranges::find(kIntegers, column.type.id()) != std::end(kIntegers)) return InlinedForm::kInteger;
  return column.type == TypeId::kBlob ? InlinedForm::kBlob : InlinedForm::kText;
}

absl::StatusOr<std::string> FindInlinedTable(Connection& db, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table.id));
  if (tables.empty()) return "";
  HEADRACE_ASSIGN_OR_RETURN(const Columns columns, tables.back().ReadColumns(db));
  return SignatureOf(columns) == SignatureOf(table.columns) ? tables.back().sql_name : "";
}

absl::StatusOr<std::string> FindOrCreateInlinedTable(Connection& db, NewSnapshot& snapshot,
                                                     const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(std::string name, FindInlinedTable(db, table));
  if (!name.empty()) return name;
  HEADRACE_ASSIGN_OR_RETURN(name, CreateInlinedTable(db, snapshot, table));
  return SqlIdentifier(name);
}

absl::StatusOr<int64_t> InsertInlinedRows(Connection& db, NewSnapshot& snapshot, const Table& table,
                                          const std::string& sql_name, InlinedCells& rows) {
  snapshot.Note(absl::StrCat("inlined_insert:", table.id));
  snapshot.TakeFileId();  // DuckDB caches a table's statistics by this counter.
  HEADRACE_ASSIGN_OR_RETURN(const int64_t first_id,
                            AddToTableStats(db, table, rows.rows, rows.rows, 0, rows.stats));
  const size_t width = kInlinedBookkeeping + table.columns.size();
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::span<Cell> cells = std::span(rows.cells).subspan(row * width, width);
    cells[0] = Cell::Integer(first_id + row);
    cells[1] = Cell::Integer(snapshot.id());
  }
  HEADRACE_RETURN_IF_ERROR(db.InsertRows(sql_name, width, rows.cells));
  return first_id;
}

absl::Status EndInlinedRows(Connection& db, std::span<const InlinedRowId> rows, int64_t snapshot) {
  std::map<std::string, std::string> lists;  // By SQL table.
  for (const InlinedRowId& row : rows) {
    if (row.begin_snapshot) {
      std::string& list = lists[row.sql_name];
      absl::StrAppend(&list, list.empty() ? "[\"" : ",\"", row.row_id, " ", *row.begin_snapshot, "\"");
      continue;
    }
    HEADRACE_RETURN_IF_ERROR(
        db.Run("UPDATE " + row.sql_name + " SET end_snapshot = ? WHERE row_id = ? AND end_snapshot IS NULL",
               {snapshot, row.row_id}));
  }
  for (const auto& [sql_name, list] : lists) {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("UPDATE ", sql_name,
                                                 " SET end_snapshot = ?1 WHERE end_snapshot IS NULL AND "
                                                 "row_id || ' ' || begin_snapshot IN ",
                                                 ListSql(db, "?2", /*as_integers=*/false)),
                                    {snapshot, list + "]"}));
  }
  return absl::OkStatus();
}

absl::Status RetireFlushedRows(Connection& db, const FlushedRows& rows, int64_t snapshot,
                               bool may_have_ended) {
  // SQLite uses the numbers of removed rows again, but only for rows of later snapshots.
  const std::string flushed =
      absl::StrCat(" WHERE ", PlaceColumn(rows.columns, db.dialect()), " <= ?2 AND begin_snapshot <= ?1");
  if (rows.restates) {
    const char* unchanged = may_have_ended ? "" : " AND coalesce(end_snapshot, 0) <= ?1";
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("DELETE FROM ", rows.source.sql_name, flushed, unchanged),
                                    {rows.read_at, rows.last_place}));
  } else {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("UPDATE ", rows.source.sql_name, " SET end_snapshot = ?3",
                                                 flushed, " AND end_snapshot IS NULL"),
                                    {rows.read_at, rows.last_place, snapshot}));
  }
  return db.changes() == rows.expected ? absl::OkStatus() : RowsChanged();
}

absl::Status RenewInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, ListInlinedTables(db, table.id));
  if (tables.empty() || !FitsSqlTable(table.columns, db.dialect())) return absl::OkStatus();
  return CreateInlinedTable(db, snapshot, table).status();
}

}  // namespace headrace::lake
