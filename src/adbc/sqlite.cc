// SQLite stores integers, reals, text and blobs. Any other type is checked as its column declares it, and
// stored as text.
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>

#include "adbc/dialect.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "types/exact_cast.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::adbc {
namespace {

absl::StatusCode ClassifySqlite(std::string_view, std::string_view message) {
  if (message.ends_with("database is locked")) return absl::StatusCode::kDeadlineExceeded;
  if (absl::StrContains(message, "constraint failed")) return absl::StatusCode::kInvalidArgument;
  if (ContainsAny(message, {"disk I/O error", "disk is full", "is malformed", "out of memory",
                            "readonly database", "unable to open"})) {
    return absl::StatusCode::kInternal;
  }
  // Whatever else stops one row, such as a trigger's own message.
  return absl::StrContains(message, "failed to execute: ") ? absl::StatusCode::kInvalidArgument
                                                           : absl::StatusCode::kInternal;
}

bool HasNumericAffinity(const std::string& declared) {
  return !declared.empty() && !ContainsAny(declared, {"CHAR", "CLOB", "TEXT", "BLOB"});
}

// Whether, as a number, the text would lose leading zeros, or digits that a REAL cannot hold.
bool SuffersAsNumber(std::string_view text) {
  double real = 0;
  int64_t integer = 0;
  text = absl::StripAsciiWhitespace(text);
  if (text.find_first_not_of("+-.eE0123456789") != std::string_view::npos || !absl::SimpleAtod(text, &real))
    return false;
  std::string digits(text.substr(0, text.find_first_of("eE")));
  std::erase_if(digits, [](char c) { return c == '+' || c == '-'; });
  if (digits.size() > 1 && digits[0] == '0' && digits[1] != '.') return true;
  if (absl::SimpleAtoi(text, &integer)) return false;
  std::erase(digits, '.');
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return false;
  digits = digits.substr(first, digits.find_last_not_of('0') - first + 1);
  if (digits.size() > 15 || !std::isnormal(real)) return true;
  // A whole REAL becomes an INTEGER, which shows all the digits that were rounded.
  if (std::abs(real) < 0x1p53 || std::abs(real) >= 0x1p63) return false;
  const std::string stored = absl::StrCat(static_cast<int64_t>(std::abs(real)));
  return stored.substr(0, stored.find_last_not_of('0') + 1) != digits;
}

// The values in one of the types that SQLite stores.
absl::StatusOr<ArrayPtr> ToStorageClass(const ArrayPtr& values) {
  const arrow::Type::type id = values->type_id();
  if (id == arrow::Type::BOOL || id == arrow::Type::BINARY) return values;
  if (arrow::is_integer(id)) return FromArrow(CastExactly(values, arrow::int64()));
  if (arrow::is_floating(id)) {
    HEADRACE_ASSIGN_OR_RETURN(ArrayPtr reals, FromArrow(CastExactly(values, arrow::float64())));
    for (const std::optional<double> value : static_cast<const arrow::DoubleArray&>(*reals)) {
      if (value && std::isnan(*value)) return RefusedError("SQLite cannot store NaN");
    }
    return reals;
  }
  if (id == arrow::Type::TIMESTAMP) {
    // In UTC and without a zone, as SQLite's date functions have it.
    const auto unit = static_cast<const arrow::TimestampType&>(*values->type()).unit();
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr plain, FromArrow(values->View(arrow::timestamp(unit))));
    return FromArrow(PrintEach(*plain, AppendText));
  }
  return id == arrow::Type::STRING ? values : FromArrow(PrintEach(*values, AppendText));
}

class Sqlite final : public Dialect {
 public:
  Sqlite() : Dialect({.classify = ClassifySqlite, .one_writer = true}) {}

  absl::Status SetUp(Connection& db, absl::Duration busy_timeout) const override {
    // Nothing can interrupt this wait, so it is short, and Store::Connect repeats it.
    const int64_t milliseconds = std::min<int64_t>(absl::ToInt64Milliseconds(busy_timeout), 200);
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("PRAGMA busy_timeout = ", milliseconds)));
    HEADRACE_RETURN_IF_ERROR(db.Run("PRAGMA synchronous = FULL"));
    // Use WAL mode. In any other, a large load would lock out every reader, and so every lookup of a label.
    HEADRACE_ASSIGN_OR_RETURN(const Rows mode, db.Query("PRAGMA journal_mode = WAL"));
    if (mode.at(0)[0] == "wal") return absl::OkStatus();
    return RefusedError("a SQLite database must be a file that can be put in WAL mode");
  }

  // SQLite has no schemas, so the name of one is part of the table's.
  TableName Locate(const QualifiedName& name) const override {
    const bool in_main = !name.schema || absl::EqualsIgnoreCase(*name.schema, "main");
    const std::string table = in_main ? name.table : absl::StrCat(*name.schema, ".", name.table);
    return {name.schema.value_or("main"), table, "main." + SqlIdentifier(table),
            absl::AsciiStrToLower(table)};
  }

  absl::StatusOr<TableDefinition> Describe(Connection& db, const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query(absl::StrCat(
            "SELECT name, upper(type), \"notnull\" AND NOT pk, dflt_value FROM pragma_table_info(",
            SqlLiteral(name.table), ", 'main') ORDER BY cid")));
    TableDefinition table = {.name = name};
    for (const Row& row : rows) {
      const std::string declared = row[1].value_or("");
      table.columns.push_back({.name = *row[0],
                               .type = SqliteTypeOf(declared),
                               .nullable = row[2] == "0",
                               .parses_numbers = HasNumericAffinity(declared),
                               .default_sql = "(" + row[3].value_or("NULL") + ")"});
    }
    return table;
  }

  // The identity is the name of an index that holds no rows. A view or a virtual table cannot have one.
  absl::StatusOr<std::optional<std::string>> IdentityOf(Connection& db,
                                                        const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query("SELECT (SELECT coalesce(min(i.name), '') FROM pragma_index_list(t.name, 'main') i "
                 "WHERE i.name GLOB 'headrace_table_*') FROM main.sqlite_master t "
                 "WHERE t.type = 'table' AND t.rootpage > 0 AND t.name = " +
                 SqlLiteral(name.table) + " COLLATE NOCASE"));
    return rows.empty() ? std::nullopt : rows[0][0];
  }

  absl::Status Mark(Connection& db, const TableName& name) const override {
    return db.Run(absl::StrCat("CREATE INDEX main.headrace_table_", RandomId(), " ON ",
                               SqlIdentifier(name.table), " (0 + 0) WHERE 0"));
  }

  absl::StatusOr<Rows> PrimaryKeyOf(Connection& db, const TableName& name) const override {
    return db.Query(absl::StrCat("SELECT name FROM pragma_table_info(", SqlLiteral(name.table),
                                 ", 'main') WHERE pk > 0"));
  }

  absl::Status Begin(Connection& db, std::span<const TableToUse>, bool) const override {
    return db.Run("BEGIN IMMEDIATE");
  }

  absl::StatusOr<bool> MakeSchema(Connection&, const TableName&) const override { return false; }

  // These count even though our connections do not enforce foreign keys, since their rows would be orphaned.
  absl::StatusOr<Rows> CascadesOf(Connection& db, const TableName& name) const override {
    const std::string table = SqlLiteral(name.table) + " COLLATE NOCASE";
    return db.Query(absl::StrCat(
        "SELECT DISTINCT t.name FROM main.sqlite_master t, pragma_foreign_key_list(t.name, 'main') k "
        "WHERE t.type = 'table' AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT') "
        "AND k.\"table\" = ",
        table, " AND t.name <> ", table, " ORDER BY 1"));
  }

  std::string DeclaredType(const arrow::DataType& type) const override {
    if (arrow::is_integer(type.id())) return "INTEGER";
    if (arrow::is_floating(type.id())) return "REAL";
    if (type.id() == arrow::Type::STRING) return "TEXT";
    // Without TEXT in the type's name, SQLite would turn what looks like a number into a rounded one.
    if (type.id() == arrow::Type::DECIMAL128) return SqlTypeName(type).insert(sizeof "DECIMAL" - 1, "_TEXT");
    if (type.num_fields() > 0 || ExtensionName(type) == kJsonExtension) return "JSON_TEXT";
    const std::string name = SqlTypeName(type);
    return name == "TIMESTAMP_S" || name == "TIMESTAMP_MS" ? "TIMESTAMP" : name;
  }

  absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values) const override {
    HEADRACE_ASSIGN_OR_RETURN(ArrayPtr stored, ToStorageClass(values));
    if (!column.parses_numbers || stored->type_id() != arrow::Type::STRING) return stored;
    for (const std::optional<std::string_view> text : static_cast<const arrow::StringArray&>(*stored)) {
      if (text && SuffersAsNumber(*text)) {
        return RefusedError("SQLite would change " + Quoted(*text) +
                            " by storing it as a number; declare the column TEXT");
      }
    }
    return stored;
  }

  absl::Status Append(Connection& db, const TableDefinition& table,
                      const arrow::RecordBatchVector& rows) const override {
    return db.Ingest({{ADBC_INGEST_OPTION_TARGET_TABLE, table.name.table}}, rows);
  }
};

}  // namespace

// The first lines are the names that DeclaredType gives, and the rest follow SQLite's rules of affinity.
TypePtr SqliteTypeOf(const std::string& declared) {
  constexpr auto kMicro = arrow::TimeUnit::MICRO;
  for (const TypePtr& type :
       {arrow::boolean(), arrow::date32(), arrow::time64(kMicro), arrow::timestamp(kMicro),
        arrow::timestamp(arrow::TimeUnit::NANO), arrow::timestamp(kMicro, "UTC"),
        arrow::month_day_nano_interval(), arrow::extension::uuid(), arrow::extension::json()}) {
    if (declared == SqlTypeName(*type)) return type;
  }
  if (declared == "DATETIME") return arrow::timestamp(kMicro);
  if (declared == "JSON_TEXT") return arrow::extension::json();
  if (declared.starts_with("DECIMAL") || declared.starts_with("NUMERIC")) return DecimalOf(declared);
  if (absl::StrContains(declared, "INT")) return arrow::int64();
  if (ContainsAny(declared, {"CHAR", "CLOB", "TEXT"})) return arrow::utf8();
  if (absl::StrContains(declared, "BLOB")) return arrow::binary();
  return ContainsAny(declared, {"REAL", "FLOA", "DOUB"}) ? arrow::float64() : nullptr;
}

absl::StatusOr<std::unique_ptr<Dialect>> MakeSqlite(Connection&) { return std::make_unique<Sqlite>(); }

}  // namespace headrace::adbc
