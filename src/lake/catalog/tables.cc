#include "lake/catalog/tables.h"

#include <xxhash.h>

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/guessed_columns.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/keys.h"
#include "lake/catalog/partitions.h"
#include "lake/schema/default_value.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// Returns one row with the schema's id, name, path and path_is_relative, or none.
absl::StatusOr<Rows> FindSchema(Connection& db, const std::string& name, int64_t snapshot) {
  return db.Query(
      "SELECT schema_id, schema_name, path, path_is_relative FROM ducklake_schema WHERE " HEADRACE_LIVE
      " AND lower(schema_name) = ?2",
      {snapshot, absl::AsciiStrToLower(name)});
}

// Returns one row with the table's id, name, path and path_is_relative, or none.
absl::StatusOr<Rows> FindInSchema(Connection& db, const Value& schema_id, const std::string& name,
                                  int64_t snapshot) {
  return db.Query(
      "SELECT table_id, table_name, path, path_is_relative FROM ducklake_table WHERE " HEADRACE_LIVE
      " AND schema_id = ?2 AND " +
          HasNameSql(db, "table_name", "?3"),
      {snapshot, schema_id, absl::AsciiStrToLower(name)});
}

absl::StatusOr<TableOptions> ReadOptions(Connection& db, const Value& schema_id, const Value& table_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT key, value FROM ducklake_metadata WHERE key NOT IN ('version', 'created_by', 'data_path') "
          "AND (scope IS NULL OR (scope = 'schema' AND scope_id = ?) OR (scope = 'table' AND scope_id = ?)) "
          "ORDER BY coalesce(scope, '')",
          {schema_id, table_id}));
  TableOptions options;
  for (const Row& row : rows) options[row[0].text()] = row[1].text();  // The narrowest scope comes last.
  if (const auto it = options.find("encrypted"); it != options.end() && it->second == "false")
    options.erase(it);
  return options;
}

using ColumnsByParent = std::map<std::optional<int64_t>, Columns>;

absl::StatusOr<Columns> TakeChildren(ColumnsByParent& all, std::optional<int64_t> parent, int depth) {
  Columns columns = std::exchange(all[parent], {});
  if (!columns.empty() && depth > kMaxDepth) {
    return absl::UnimplementedError(
        absl::StrCat("the table has types nested more than ", kMaxDepth, " deep"));
  }
  for (Column& column : columns) {
    HEADRACE_ASSIGN_OR_RETURN(column.children, TakeChildren(all, column.id, depth + 1));
  }
  return columns;
}

absl::StatusOr<SortExpressions> ReadSortExpressions(Connection& db, int64_t table_id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT expression, dialect, upper(sort_direction), upper(null_order) FROM ducklake_sort_info i "
          "JOIN ducklake_sort_expression USING (sort_id) WHERE " HEADRACE_LIVE
          " AND i.table_id = ?2 ORDER BY sort_key_index",
          {snapshot, table_id}));
  SortExpressions sort;
  for (const Row& row : rows) {
    const std::string dialect = row[1].text() == kHiddenDialect ? "duckdb" : row[1].text();
    sort.push_back({row[0].text(), dialect, row[2].text() == "DESC", row[3].text() == "NULLS_FIRST"});
  }
  return sort;
}

// Returns the same UUID each time that a transaction runs, since a table's folder may be named after it.
std::string NewUuid(const Connection& db, const std::string& name) {
  const std::string seed = (db.write_id.empty() ? RandomId() : db.write_id) + "/" + name;
  const XXH128_hash_t hash = XXH3_128bits(seed.data(), seed.size());
  std::string digits = absl::StrFormat("%016x%016x", hash.high64, hash.low64);
  digits[12] = '4';  // The version and the variant of a random UUID.
  digits[16] = '8';
  std::string text;
  AppendUuid(*ParseUuid(digits), text);
  return text;
}

std::string FolderFor(const std::string& name, const std::string& uuid) {
  const bool safe = name.size() <= 128 && std::ranges::all_of(name, [](char c) {
                      return absl::ascii_isalnum(c) || c == '_' || c == '-';
                    });
  return (safe ? name : uuid) + "/";
}

absl::Status CheckNameIsFree(Connection& db, int64_t snapshot, const Value& schema_id,
                             const TableName& name) {
  for (const std::string kind : {"table", "view"}) {
    HEADRACE_ASSIGN_OR_RETURN(const bool taken,
                              db.Any(absl::StrCat("SELECT 1 FROM ducklake_", kind,
                                                  " WHERE " HEADRACE_LIVE " AND schema_id = ?2 AND ",
                                                  HasNameSql(db, kind + "_name", "?3")),
                                     {snapshot, schema_id, absl::AsciiStrToLower(name.table)}));
    if (taken)
      return absl::AlreadyExistsError(
          absl::StrCat("the ", kind, " ", Quoted(name.ToString()), " already exists"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Columns> ReadColumns(Connection& db, int64_t table_id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT parent_column, column_id, column_name, column_type, nulls_allowed, initial_default, "
               "default_value, default_value_type FROM ducklake_column WHERE " HEADRACE_LIVE
               " AND table_id = ?2 ORDER BY column_order",
               {snapshot, table_id}));
  ColumnsByParent all;
  for (const Row& row : rows) {
    const bool is_field = !row[0].is_null();
    Column column = {.id = row[1].integer(),
                     .name = row[2].text(),
                     .type = LogicalType::FromDuckLakeName(absl::AsciiStrToLower(row[3].text())),
                     // A struct's field is always nullable, even one that DuckDB added as NOT NULL.
                     .nullable = is_field || (row[4].text() != "0" && row[4].text() != "false"),
                     .initial_default = row[5].optional_text(),
                     .default_value = row[6].optional_text()};
    // The catalog stores "no default" as the text 'NULL'. Only the initial default tells that from a real
    // default of that text.
    if (column.default_value == "NULL" && column.initial_default != "NULL") column.default_value.reset();
    if (column.default_value && row[7].text() == "expression") {
      const std::optional<std::string> constant = ConstantDefault(column, *column.default_value);
      column.default_is_computed = !constant;
      if (constant) column.default_value = constant;
    }
    all[is_field ? std::optional(row[0].integer()) : std::nullopt].push_back(std::move(column));
  }
  if (all[std::nullopt].empty()) return absl::DataLossError("the catalog lists no column for the table");
  return TakeChildren(all, std::nullopt, 1);
}

absl::StatusOr<int64_t> LastColumnId(Connection& db, int64_t table_id) {
  return db.Number("SELECT max(column_id) FROM ducklake_column WHERE table_id = ?", {table_id});
}

absl::StatusOr<std::vector<int64_t>> ListColumnChanges(Connection& db, int64_t table_id) {
  return db.Numbers(
      "SELECT begin_snapshot FROM ducklake_column WHERE table_id = ?1 UNION SELECT end_snapshot "
      "FROM ducklake_column WHERE table_id = ?1 AND end_snapshot IS NOT NULL ORDER BY 1",
      {table_id});
}

absl::Status InsertColumns(Connection& db, int64_t snapshot, int64_t table_id, const Columns& columns,
                           const Value& parent) {
  for (const Column& column : columns) {
    HEADRACE_RETURN_IF_ERROR(db.Run(
        "INSERT INTO ducklake_column VALUES (?1, ?2, NULL, ?3, ?1, ?4, ?5, ?6, ?7, ?8, ?9, ?10, 'duckdb')",
        {column.id, snapshot, table_id, column.name, column.type.DuckLakeName(), column.initial_default,
         column.default_value.value_or("NULL"), column.nullable, parent,
         column.children.empty() ? "literal" : ""}));
    if (column.type_is_guessed) HEADRACE_RETURN_IF_ERROR(StoreGuessedColumn(db, table_id, column.id));
    HEADRACE_RETURN_IF_ERROR(InsertColumns(db, snapshot, table_id, column.children, column.id));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::map<int64_t, std::string>> AllTableFolders(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT table_id, s.path, s.path_is_relative, t.path, t.path_is_relative "
                                "FROM ducklake_table t JOIN ducklake_schema s USING (schema_id)"));
  std::map<int64_t, std::string> folders;
  for (const Row& row : rows)
    folders[row[0].integer()] = JoinPath(JoinPath("", row[1], row[2]), row[3], row[4]);
  return folders;
}

absl::StatusOr<int64_t> NoteSchemaVersion(Connection& db, NewSnapshot& snapshot, int64_t table_id) {
  const int64_t version = snapshot.ChangeSchema();
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_schema_versions SELECT ?1, ?2, ?3 WHERE NOT EXISTS "
             "(SELECT 1 FROM ducklake_schema_versions WHERE schema_version = ?2 AND table_id = ?3)",
             {snapshot.id(), version, table_id}));
  return version;
}

absl::StatusOr<std::optional<Table>> FindTable(Connection& db, const TableName& name, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows schemas, FindSchema(db, name.schema, snapshot));
  if (schemas.empty()) return std::nullopt;
  const Row& schema = schemas[0];
  HEADRACE_ASSIGN_OR_RETURN(const Rows tables, FindInSchema(db, schema[0], name.table, snapshot));
  if (tables.empty()) return std::nullopt;
  const Row& row = tables[0];
  Table table = {.id = row[0].integer(),
                 .name = {schema[1].text(), row[1].text()},
                 .folder = JoinPath(JoinPath("", schema[2], schema[3]), row[2], row[3])};
  HEADRACE_ASSIGN_OR_RETURN(table.columns, ReadColumns(db, table.id, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(table.options, ReadOptions(db, schema[0], table.id));
  HEADRACE_ASSIGN_OR_RETURN(table.sort, ReadSortExpressions(db, table.id, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(table.key, ReadPrimaryKey(db, table.id));
  HEADRACE_RETURN_IF_ERROR(ReadPartitioning(db, snapshot, table));
  return table;
}

absl::StatusOr<std::optional<int64_t>> FindTableId(Connection& db, const TableName& name) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows schemas, FindSchema(db, name.schema, kNewestSnapshot));
  if (schemas.empty()) return std::nullopt;
  HEADRACE_ASSIGN_OR_RETURN(const Rows tables, FindInSchema(db, schemas[0][0], name.table, kNewestSnapshot));
  if (tables.empty()) return std::nullopt;
  return tables[0][0].integer();
}

absl::StatusOr<std::optional<TableName>> FindTableName(Connection& db, int64_t id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT (SELECT schema_name FROM ducklake_schema s WHERE " HEADRACE_LIVE " AND s.schema_id = "
               "t.schema_id), table_name FROM ducklake_table t WHERE " HEADRACE_LIVE " AND table_id = ?2",
               {snapshot, id}));
  if (rows.empty() || rows[0][0].is_null()) return std::nullopt;
  return TableName{rows[0][0].text(), rows[0][1].text()};
}

absl::StatusOr<std::optional<Table>> FindTableById(Connection& db, int64_t id, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> name, FindTableName(db, id, snapshot));
  if (!name) return std::nullopt;
  return FindTable(db, *name, snapshot);
}

absl::StatusOr<Table> GetTable(Connection& db, const TableName& name, std::optional<int64_t> snapshot) {
  if (snapshot) HEADRACE_RETURN_IF_ERROR(ResolveSnapshot(db, snapshot).status());
  const int64_t at = snapshot.value_or(kNewestSnapshot);
  HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table, FindTable(db, name, at));
  if (table) return *std::move(table);
  return absl::NotFoundError(absl::StrCat("there is no table ", Quoted(name.ToString()),
                                          snapshot ? absl::StrCat(" at snapshot ", at) : ""));
}

absl::StatusOr<TableOptions> InheritedOptions(Connection& db, const TableName& name, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows schemas, FindSchema(db, name.schema, snapshot));
  return ReadOptions(db, schemas.empty() ? Value() : schemas[0][0], {});
}

absl::Status CheckNotEncrypted(const TableOptions& options) {
  if (!options.contains("encrypted")) return absl::OkStatus();
  return absl::UnimplementedError("the lake uses encryption, which is not supported");
}

absl::Status RowsChanged() {
  return ConflictError("another writer kept changing the rows that were being rewritten; try again");
}

absl::Status CheckWritable(const Table& table) {
  HEADRACE_RETURN_IF_ERROR(CheckNotEncrypted(table.options));
  const auto refuse = [&](std::string_view what) {
    return absl::UnimplementedError(absl::StrCat("table ", Quoted(table.name.ToString()), " has ", what,
                                                 ", which Headrace cannot write"));
  };
  HEADRACE_RETURN_IF_ERROR(CheckKeyColumns(table));
  if (!CheckPartitioning(table.partitioning, table.columns).ok())
    return refuse("partitioning by " + Quoted(PartitioningAsSql(table.partitioning, table.columns)));
  if (!IsInsideLake(table.folder) || !(table.folder.empty() || table.folder.ends_with('/'))) {
    return refuse(absl::StrCat("a folder outside the lake's own (", Quoted(table.folder), ")"));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> CreateSchema(Connection& db, NewSnapshot& snapshot, const std::string& name) {
  const int64_t id = snapshot.TakeCatalogId();
  const std::string uuid = NewUuid(db, SqlIdentifier(name));
  snapshot.ChangeSchema();
  snapshot.Note("created_schema:" + SqlIdentifier(name));
  HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO ducklake_schema VALUES (?, ?, ?, NULL, ?, ?, TRUE)",
                                  {id, uuid, snapshot.id(), name, FolderFor(name, uuid)}));
  return id;
}

absl::StatusOr<Table> CreateTable(Connection& db, NewSnapshot& snapshot, const TableName& name,
                                  const Columns& columns, const TableOptions& options) {
  const int64_t at = snapshot.id();
  HEADRACE_ASSIGN_OR_RETURN(Rows schemas, FindSchema(db, name.schema, at));
  if (schemas.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t schema_id, CreateSchema(db, snapshot, name.schema));
    schemas = {{schema_id, name.schema}};
  }
  const Row& schema = schemas[0];
  HEADRACE_RETURN_IF_ERROR(CheckNameIsFree(db, at, schema[0], name));

  const int64_t id = snapshot.TakeCatalogId();
  const std::string uuid = NewUuid(db, SqlIdentifier(name.schema) + SqlIdentifier(name.table) + ".");
  snapshot.Note(
      absl::StrCat("created_table:", SqlIdentifier(schema[1].text()), ".", SqlIdentifier(name.table)));
  HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO ducklake_table VALUES (?, ?, ?, NULL, ?, ?, ?, TRUE)",
                                  {id, uuid, at, schema[0], name.table, FolderFor(name.table, uuid)}));
  HEADRACE_RETURN_IF_ERROR(NoteSchemaVersion(db, snapshot, id).status());
  HEADRACE_RETURN_IF_ERROR(InsertColumns(db, at, id, columns, {}));
  for (const auto& [key, value] : options) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run("INSERT INTO ducklake_metadata VALUES (?, ?, 'table', ?)", {key, value, id}));
  }
  HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table, FindTable(db, name, at));
  if (!table) return absl::InternalError("the catalog lost a table that it had just created");
  return *std::move(table);
}

absl::Status RenameTable(Connection& db, NewSnapshot& snapshot, const Table& table, const std::string& name) {
  const std::string old_row = " WHERE table_id = ?2 AND end_snapshot ";
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE ducklake_table SET end_snapshot = ?1" + old_row + "IS NULL", {snapshot.id(), table.id}));
  HEADRACE_ASSIGN_OR_RETURN(const Rows schemas, FindSchema(db, table.name.schema, snapshot.id()));
  HEADRACE_RETURN_IF_ERROR(CheckNameIsFree(db, snapshot.id(), schemas.at(0)[0], {table.name.schema, name}));
  snapshot.ChangeSchema();
  snapshot.Note(absl::StrCat("created_table:", SqlIdentifier(table.name.schema), ".", SqlIdentifier(name)));
  snapshot.Note(absl::StrCat("altered_table:", table.id));
  return db.Run(
      "INSERT INTO ducklake_table SELECT table_id, table_uuid, ?1, NULL, schema_id, ?3, path, "
      "path_is_relative FROM ducklake_table" +
          old_row + "= ?1",
      {snapshot.id(), table.id, name});
}

absl::Status DropTable(Connection& db, NewSnapshot& snapshot, const Table& table) {
  snapshot.ChangeSchema();
  snapshot.Note(absl::StrCat("dropped_table:", table.id));
  for (const std::string_view part :
       {"table", "column", "column_tag", "tag", "data_file", "delete_file", "partition_info", "sort_info"}) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run(absl::StrCat("UPDATE ducklake_", part, " SET end_snapshot = ? WHERE end_snapshot IS NULL AND ",
                            part == "tag" ? "object_id" : "table_id", " = ?"),
               {snapshot.id(), table.id}));
  }
  return absl::OkStatus();
}

std::string JoinPath(const std::string& base, const Value& path, const Value& is_relative) {
  const bool in_full = !path.is_null() && (is_relative.text() == "0" || is_relative.text() == "false");
  if (!in_full) return base + path.text();
  return IsInDataPath(path.text()) ? absl::StrCat(kWorkingFolderMark, path.text()) : path.text();
}

bool IsInDataPath(const std::string& path) {
  return !path.starts_with('/') && !path.starts_with(kWorkingFolderMark) && !absl::StrContains(path, "://");
}

bool IsInsideLake(const std::string& path) {
  return IsInDataPath(path) && !absl::StrContains("/" + path, "/../");
}

}  // namespace headrace::lake
