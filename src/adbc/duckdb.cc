#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arrow/array/array_binary.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/type.h>

#include "adbc/dialect.h"
#include "base/mutex.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/plain_type.h"
#include "types/logical_type.h"

namespace headrace::adbc {
namespace {

// DuckDB numbers its tables anew at each start. So a table's identity is in its comment, after this text.
constexpr std::string_view kCommentMark = "[headrace ";
constexpr size_t kCommentMarkDigits = 16;

absl::StatusCode ClassifyDuckDb(std::string_view, std::string_view message) {
  const std::string_view kind = message.substr(0, message.find(':'));
  if (ContainsAny(kind,
                  {"Constraint Error", "Conversion Error", "Out of Range Error", "Invalid Input Error"})) {
    return absl::StatusCode::kInvalidArgument;
  }
  if (kind != "TransactionContext Error") return absl::StatusCode::kInternal;
  if (absl::StrContains(message, "constraint violation")) return absl::StatusCode::kInvalidArgument;
  return ContainsAny(message, {"Conflict", "conflict"}) ? absl::StatusCode::kAborted
                                                        : absl::StatusCode::kInternal;
}

// Whether it has a part that DuckDB exports as bytes of its own layout, and would read as others.
bool NestsOpaqueType(std::string_view declared) {
  const std::vector<std::string_view> names = absl::StrSplit(declared, absl::ByAnyChar("(),["));
  return names.size() > 1 && !declared.starts_with("ENUM(") && !IsDuckDbTextType(declared) &&
         std::ranges::any_of(names, [](std::string_view name) {
           name = name.substr(name.rfind(' ') + 1);
           return name == "BIT" || name == "BIGNUM";
         });
}

// Refuses the values that DuckDB would change as it casts them to the column's type.
absl::Status CheckCast(const Column& column, const arrow::Array& values) {
  if (values.null_count() < values.length() && NestsOpaqueType(column.cast))
    return RefusedError("a BIT or BIGNUM inside a list, struct or map can be loaded only as NULL");
  const bool is_number = column.cast == "BIGNUM";
  if (!is_number && column.cast != "TIME WITH TIME ZONE") return absl::OkStatus();
  for (const std::optional<std::string_view> text : static_cast<const arrow::StringArray&>(values)) {
    const size_t point = text ? text->find('.') : std::string_view::npos;
    if (point == std::string_view::npos) continue;
    const std::string_view rest = text->substr(point + 1);
    const std::string_view fraction = rest.substr(0, rest.find_first_not_of("0123456789"));
    if (fraction.find_first_not_of('0', is_number ? 0 : 6) != std::string_view::npos)
      return RefusedError(Quoted(*text) + " would be rounded as a " + column.cast);
  }
  return absl::OkStatus();
}

class DuckDb final : public Dialect {
 public:
  explicit DuckDb(std::string catalog)
      : Dialect({.classify = ClassifyDuckDb, .whole_rows = true, .has_zone_maps = true}),
        catalog_(std::move(catalog)) {}

  absl::Status SetUp(Connection&, absl::Duration) const override { return absl::OkStatus(); }

  TableName Locate(const QualifiedName& name) const override {
    const std::string schema = name.schema.value_or("main");
    const std::string both = absl::StrCat(SqlIdentifier(schema), ".", SqlIdentifier(name.table));
    return {schema, name.table, absl::StrCat(SqlIdentifier(catalog_), ".", both),
            absl::AsciiStrToLower(both)};
  }

  absl::StatusOr<TableDefinition> Describe(Connection& db, const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Row> found,
                              FindTable(db, name, "index_count + check_constraint_count, sql"));
    TableDefinition table = {.name = name};
    if (!found) return table;
    // Stage the rows of a table with indexes or checks, because the driver's direct ingest would not tell
    // which constraint a row has broken. See Append.
    table.staged = (*found)[2] != "0";

    HEADRACE_ASSIGN_OR_RETURN(Rows rows, db.Query("DESCRIBE " + name.sql));
    if (absl::StrContains((*found)[3].value_or(""), "GENERATED ALWAYS")) {
      HEADRACE_RETURN_IF_ERROR(DropGenerated(db, *found, rows));
    }
    const auto select = [](std::string* out, const Row& row) {
      *out += IsDuckDbTextType(*row[1]) ? "NULL::VARCHAR" : SqlIdentifier(*row[0]);
    };
    HEADRACE_ASSIGN_OR_RETURN(const auto exported,
                              db.SchemaOf(absl::StrCat("SELECT ", absl::StrJoin(rows, ", ", select), " FROM ",
                                                       name.sql, " LIMIT 0")));
    for (const Row& row : rows) {
      const std::string& declared = *row[1];
      Column column = {.name = *row[0], .nullable = row[2] != "NO", .has_default = row[4].has_value()};
      if (declared == "UUID") {
        column.type = arrow::extension::uuid();
      } else if (declared == "JSON") {
        column.type = arrow::extension::json();
      } else {
        column.type = PlainType(exported->field(static_cast<int>(table.columns.size()))->type())
                          .value_or(arrow::utf8());
      }
      if (absl::StrReplaceAll(declared, {{" WITH TIME ZONE", "TZ"}}) != SqlTypeName(*column.type)) {
        column.cast = declared;
      }
      table.columns.push_back(std::move(column));
    }
    return table;
  }

  absl::StatusOr<std::optional<std::string>> IdentityOf(Connection& db,
                                                        const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> comment, CommentOf(db, name));
    if (!comment) return std::nullopt;
    const size_t mark = comment->rfind(kCommentMark);
    return mark == std::string::npos ? "" : comment->substr(mark + kCommentMark.size(), kCommentMarkDigits);
  }

  absl::Status Mark(Connection& db, const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> found, CommentOf(db, name));
    std::string comment = found.value_or("");
    absl::StrAppend(&comment, comment.empty() ? "" : " ", kCommentMark,
                    RandomId().substr(0, kCommentMarkDigits), "]");
    return db.Run(absl::StrCat("COMMENT ON TABLE ", name.sql, " IS ", SqlLiteral(comment)));
  }

  absl::StatusOr<Rows> PrimaryKeyOf(Connection& db, const TableName& name) const override {
    return db.Query(absl::StrCat("SELECT name FROM pragma_table_info(", SqlLiteral(name.sql), ") WHERE pk"));
  }

  absl::Status Begin(Connection& db, std::span<const TableToUse>, bool) const override {
    return db.Run("BEGIN");
  }

  // Creates the schema in a transaction of its own, because two loads that both created it would conflict.
  absl::StatusOr<bool> MakeSchema(Connection& db, const TableName& name) const override {
    if (absl::EqualsIgnoreCase(name.schema, "main")) return false;
    HEADRACE_RETURN_IF_ERROR(db.Run("ROLLBACK"));
    const MutexLock lock(schema_mutex_);
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("CREATE SCHEMA IF NOT EXISTS ", SqlIdentifier(catalog_), ".",
                                                 SqlIdentifier(name.schema))));
    HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN"));
    return false;
  }

  // DuckDB has no foreign keys with an action. It refuses to delete a row that one refers to.
  absl::StatusOr<Rows> CascadesOf(Connection&, const TableName&) const override { return Rows(); }

  std::string DeclaredType(const arrow::DataType& type) const override {
    // SqlTypeName leaves a field's name bare even if it is a keyword.
    if (type.id() == arrow::Type::STRUCT) {
      const auto format = [this](std::string* out, const std::shared_ptr<arrow::Field>& field) {
        absl::StrAppend(out, SqlIdentifier(field->name()), " ", DeclaredType(*field->type()));
      };
      return absl::StrCat("STRUCT(", absl::StrJoin(type.fields(), ", ", format), ")");
    }
    if (type.id() == arrow::Type::MAP) {
      const auto& map = static_cast<const arrow::MapType&>(type);
      return absl::StrCat("MAP(", DeclaredType(*map.key_type()), ", ", DeclaredType(*map.item_type()), ")");
    }
    return type.id() == arrow::Type::LIST ? DeclaredType(*type.field(0)->type()) + "[]" : SqlTypeName(type);
  }

  absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values) const override {
    HEADRACE_RETURN_IF_ERROR(CheckCast(column, *values));
    HEADRACE_RETURN_IF_ERROR(CheckWholeMicroseconds(*values));
    return values;
  }

  absl::Status Append(Connection& db, const TableDefinition& table,
                      const arrow::RecordBatchVector& rows) const override {
    if (table.staged) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string stage, Stage(db, table.columns, rows));
      HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat(
          "INSERT INTO ", table.name.sql, " (", ColumnList(table.columns), ") SELECT * FROM temp.", stage)));
      return EndStage(db, stage);
    }
    HEADRACE_RETURN_IF_ERROR(db.Ingest({{ADBC_INGEST_OPTION_TARGET_CATALOG, catalog_},
                                        {ADBC_INGEST_OPTION_TARGET_DB_SCHEMA, table.name.schema},
                                        {ADBC_INGEST_OPTION_TARGET_TABLE, table.name.table}},
                                       rows));
    // The driver inserts the last rows in a destructor, and reports success even if that fails. The failure
    // has then aborted the transaction, whose COMMIT would succeed too, and store nothing.
    if (db.Run("SELECT 1").ok()) return absl::OkStatus();
    return absl::InternalError(
        "DuckDB could not store the rows, and does not say why; it may be out of memory or disk");
  }

 private:
  // The table's schema and name, and then these columns of duckdb_tables(). A SELECT from the table would
  // not tell whether it exists, since DuckDB takes the name of a missing table for that of a file.
  absl::StatusOr<std::optional<Row>> FindTable(Connection& db, const TableName& name,
                                               std::string_view columns) const {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows alike,
        db.Query(absl::StrCat("SELECT schema_name, table_name, ", columns,
                              " FROM duckdb_tables() WHERE database_name = ", SqlLiteral(catalog_),
                              " AND lower(table_name) = lower(", SqlLiteral(name.table), ")")));
    for (const Row& row : alike) {
      if (absl::EqualsIgnoreCase(*row[0], name.schema) && absl::EqualsIgnoreCase(*row[1], name.table))
        return row;
    }
    return std::nullopt;
  }

  // Unset if there is no such table.
  absl::StatusOr<std::optional<std::string>> CommentOf(Connection& db, const TableName& name) const {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Row> found, FindTable(db, name, "coalesce(comment, '')"));
    return found ? (*found)[2] : std::nullopt;
  }

  // A generated column takes no values. Only duckdb_columns() gives its expression as a default.
  absl::Status DropGenerated(Connection& db, const Row& table, Rows& described) const {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows computed,
        db.Query(absl::StrCat(
            "SELECT column_name FROM duckdb_columns() WHERE column_default IS NOT NULL AND database_name = ",
            SqlLiteral(catalog_), " AND schema_name = ", SqlLiteral(*table[0]),
            " AND table_name = ", SqlLiteral(*table[1]))));
    std::erase_if(described,
                  [&](const Row& row) { return !row[4] && std::ranges::count(computed, Row{row[0]}) > 0; });
    return absl::OkStatus();
  }

  const std::string catalog_;
  mutable Mutex schema_mutex_;
};

}  // namespace

bool IsDuckDbTextType(std::string_view declared) {
  return declared == "BIT" || declared == "BIGNUM" || declared == "VARIANT" ||
         declared == "TIME WITH TIME ZONE" || declared.starts_with("GEOMETRY") ||
         declared.starts_with("UNION(");
}

absl::StatusOr<std::unique_ptr<Dialect>> MakeDuckDb(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT current_database(), current_setting('preserve_insertion_order')"));
  if (rows.at(0)[1] != "true")
    return RefusedError("DuckDB keeps rows in order only with preserve_insertion_order");
  return std::make_unique<DuckDb>(*rows[0][0]);
}

}  // namespace headrace::adbc
