// The driver ingests with a binary COPY, in which the server takes the bytes for the column's type unchecked.
// So a column gets exactly its own Arrow type, or else text that the server casts. Decimals go as text too,
// because version 0.11 of the driver drops groups of zeros from their digits.
#include <algorithm>
#include <functional>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/record_batch.h>

#include "adbc/dialect.h"
#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/value_text.h"

namespace headrace::adbc {
namespace {

absl::StatusCode ClassifyPostgres(std::string_view sqlstate, std::string_view) {
  const std::string_view group = sqlstate.substr(0, 2);
  // Bad values, constraints, limits, and exceptions that a trigger raises.
  if (group == "22" || group == "23" || group == "54" || group == "P0")
    return absl::StatusCode::kInvalidArgument;
  if (sqlstate == "42P01" || sqlstate == "3F000") return absl::StatusCode::kNotFound;
  if (sqlstate == "42501") return absl::StatusCode::kPermissionDenied;
  if (sqlstate == "40001" || sqlstate == "40P01") return absl::StatusCode::kAborted;
  if (sqlstate == "55P03") return absl::StatusCode::kDeadlineExceeded;
  if (group.empty() || group == "08" || group == "57") return absl::StatusCode::kUnavailable;
  return absl::StatusCode::kFailedPrecondition;
}

struct PostgresType {
  std::string_view name;  // As format_type spells it.
  TypePtr type;
  bool copied;  // Every version of the driver writes it correctly.
};

// A new column gets the first that has its type.
std::vector<PostgresType> PostgresTypes() {
  constexpr auto kMicro = arrow::TimeUnit::MICRO;
  return {{"boolean", arrow::boolean(), true},
          {"smallint", arrow::int16(), true},
          {"integer", arrow::int32(), true},
          {"bigint", arrow::int64(), true},
          {"real", arrow::float32(), true},
          {"double precision", arrow::float64(), true},
          {"text", arrow::utf8(), true},
          {"character varying", arrow::utf8(), true},
          {"bpchar", arrow::utf8(), true},
          {"bytea", arrow::binary(), true},
          {"date", arrow::date32(), true},
          {"timestamp without time zone", arrow::timestamp(kMicro), true},
          {"timestamp with time zone", arrow::timestamp(kMicro, "UTC"), true},
          {"interval", arrow::month_day_nano_interval(), true},
          {"time without time zone", arrow::time64(kMicro), false},
          {"uuid", arrow::extension::uuid(), false},
          {"json", arrow::extension::json(), false},
          {"jsonb", arrow::extension::json(), false}};
}

void AppendArrayLiteral(const arrow::Array& array, int64_t row, std::string& out) {
  const auto& lists = static_cast<const arrow::ListArray&>(array);
  const arrow::Array& values = *lists.values();
  out += '{';
  for (int64_t i = lists.value_offset(row); i < lists.value_offset(row + 1); ++i) {
    if (i > lists.value_offset(row)) out += ',';
    if (values.IsNull(i)) {
      out += "NULL";
      continue;
    }
    std::string text;
    if (values.type_id() == arrow::Type::BINARY) {
      text = "\\x" + absl::BytesToHexString(static_cast<const arrow::BinaryArray&>(values).GetView(i));
    } else {
      AppendText(values, i, text);
    }
    absl::StrAppend(&out, "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  }
  out += '}';
}

// The rows with a last column that counts them.
arrow::Result<arrow::RecordBatchVector> WithOrdinals(arrow::RecordBatchVector rows) {
  int64_t next = 0;
  for (auto& batch : rows) {
    arrow::Int64Builder ordinals;
    ARROW_RETURN_NOT_OK(ordinals.Reserve(batch->num_rows()));
    for (int64_t i = 0; i < batch->num_rows(); ++i) ordinals.UnsafeAppend(next++);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr array, ordinals.Finish());
    ARROW_ASSIGN_OR_RAISE(batch, batch->AddColumn(batch->num_columns(), "headrace_ordinal", array));
  }
  return rows;
}

class Postgres final : public Dialect {
 public:
  explicit Postgres(std::string default_schema)
      : Dialect({.classify = ClassifyPostgres,
                 .max_name_bytes = 63,
                 .own_schema = "public",
                 .lock_rows = " ORDER BY name FOR UPDATE",
                 .skip_locked = " FOR UPDATE SKIP LOCKED"}),
        default_schema_(std::move(default_schema)) {}

  absl::Status SetUp(Connection& db, absl::Duration busy_timeout) const override {
    HEADRACE_RETURN_IF_ERROR(db.Run("SET client_encoding = 'UTF8'"));
    HEADRACE_RETURN_IF_ERROR(db.Run("SET standard_conforming_strings = on"));
    HEADRACE_RETURN_IF_ERROR(
        db.Run("SELECT set_config('synchronous_commit', 'on', false) "
               "WHERE current_setting('synchronous_commit') = 'off'"));
    return db.Run(absl::StrCat("SET lock_timeout = ", absl::ToInt64Milliseconds(busy_timeout)));
  }

  TableName Locate(const QualifiedName& name) const override {
    const std::string schema = name.schema.value_or(default_schema_);
    const std::string sql = absl::StrCat(SqlIdentifier(schema), ".", SqlIdentifier(name.table));
    return {schema, name.table, sql, sql};
  }

  absl::StatusOr<Table> Describe(Connection& db, const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query(absl::StrCat(
            "SELECT a.attname::text, format_type(b.type, -1), format_type(b.type, b.modifier), a.attnotnull "
            "FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid, "
            // The type under any domains.
            "LATERAL (WITH RECURSIVE u(type, modifier, depth) AS (SELECT a.atttypid, a.atttypmod, 0 UNION "
            "ALL "
            "SELECT t.typbasetype, greatest(u.modifier, t.typtypmod), u.depth + 1 FROM u JOIN pg_type t "
            "ON t.oid = u.type AND t.typtype = 'd') SELECT * FROM u ORDER BY depth DESC LIMIT 1) b "
            "WHERE c.oid = to_regclass(",
            SqlLiteral(name.sql),
            ") AND c.relkind IN ('r', 'p', 'f') AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = "
            "'' "
            "ORDER BY a.attnum")));
    Table table = {.name = name};
    for (const Row& row : rows) {
      Column column = {.name = *row[0], .nullable = row[3] == "false"};
      SetType(*row[1], *row[2], column);
      table.columns.push_back(std::move(column));
    }
    return table;
  }

  absl::Status Begin(Connection& db, const TableName& name, bool replace) const override {
    const std::string begin = "BEGIN ISOLATION LEVEL READ COMMITTED";
    HEADRACE_RETURN_IF_ERROR(db.Run(begin));
    const std::string lock =
        absl::StrCat("LOCK TABLE ", name.sql, replace ? " IN SHARE" : " IN", " ROW EXCLUSIVE MODE");
    absl::Status locked = db.Run(lock);
    if (!absl::IsNotFound(locked)) return locked;
    HEADRACE_RETURN_IF_ERROR(db.Run("ROLLBACK"));
    HEADRACE_RETURN_IF_ERROR(db.Run(begin));
    // Another server may be creating it.
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat(
        "SELECT pg_advisory_xact_lock(hashtext('headrace'), hashtext(", SqlLiteral(name.key), "))")));
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows found,
        db.Query(absl::StrCat("SELECT 1 FROM pg_tables WHERE schemaname = ", SqlLiteral(name.schema),
                              " AND tablename = ", SqlLiteral(name.table))));
    return found.empty() ? absl::OkStatus() : db.Run(lock);
  }

  // In a transaction of its own, or loads into other tables of the schema would wait for this one.
  absl::Status MakeSchema(Connection& db, const TableName& name) const override {
    const std::string ask = "SELECT 1 FROM pg_namespace WHERE nspname = " + SqlLiteral(name.schema);
    HEADRACE_ASSIGN_OR_RETURN(Rows found, db.Query(ask));
    if (!found.empty()) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(db.Run("ROLLBACK"));
    absl::Status created = db.Run("CREATE SCHEMA " + SqlIdentifier(name.schema));
    HEADRACE_ASSIGN_OR_RETURN(found, db.Query(ask));
    return found.empty() && !created.ok() ? created : Begin(db, name, false);
  }

  std::string DeclaredType(const arrow::DataType& type) const override {
    using arrow::Type;
    for (const PostgresType& known : types_) {
      if (known.type->Equals(type)) return std::string(known.name);
    }
    switch (type.id()) {
      case Type::INT8:
      case Type::UINT8:
        return "smallint";
      case Type::UINT16:
        return "integer";
      case Type::UINT32:
        return "bigint";
      case Type::UINT64:
        return "numeric(20,0)";
      case Type::DECIMAL128:
        return SqlTypeName(type);
      case Type::TIMESTAMP:
        return static_cast<const arrow::TimestampType&>(type).timezone().empty() ? "timestamp"
                                                                                 : "timestamptz";
      case Type::LIST:
        if (type.field(0)->type()->num_fields() == 0) return DeclaredType(*type.field(0)->type()) + "[]";
        [[fallthrough]];
      default:
        return "jsonb";
    }
  }

  absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values) const override {
    HEADRACE_RETURN_IF_ERROR(CheckWholeMicroseconds(*values));
    if (column.cast.empty()) return values;
    if (values->type_id() == arrow::Type::LIST) return SpellEach(*values, AppendArrayLiteral);
    return CastExactly(values, arrow::utf8());
  }

  absl::Status Append(Connection& db, const Table& table,
                      const arrow::RecordBatchVector& rows) const override {
    if (!table.staged) {
      return db.Ingest({{ADBC_INGEST_OPTION_TARGET_DB_SCHEMA, table.name.schema},
                        {ADBC_INGEST_OPTION_TARGET_TABLE, table.name.table}},
                       rows);
    }
    std::string definitions;
    std::string values;
    for (const Column& column : table.columns) {
      const std::string name = SqlIdentifier(column.name);
      absl::StrAppend(&definitions, name, " ", column.cast.empty() ? DeclaredType(*column.type) : "text",
                      ", ");
      absl::StrAppend(&values, values.empty() ? "" : ", ", name,
                      column.cast.empty() ? "" : "::", column.cast);
    }
    // Kept for the session, since one for each commit would bloat the system's catalog.
    const std::string stage =
        absl::StrCat("headrace_stage_", absl::Hex(std::hash<std::string>()(definitions)));
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("CREATE TEMPORARY TABLE IF NOT EXISTS ", stage, " (",
                                                 definitions, "headrace_ordinal bigint)")));
    HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector counted, FromArrow(WithOrdinals(rows)));
    HEADRACE_RETURN_IF_ERROR(db.Ingest(
        {{ADBC_INGEST_OPTION_TARGET_TABLE, stage}, {ADBC_INGEST_OPTION_TEMPORARY, ADBC_OPTION_VALUE_ENABLED}},
        counted));
    // As COPY does, this takes the load's values for an identity column.
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat(
        "INSERT INTO ", table.name.sql, " (", ColumnList(table.columns), ") OVERRIDING SYSTEM VALUE SELECT ",
        values, " FROM pg_temp.", stage, " ORDER BY headrace_ordinal")));
    return db.Run("TRUNCATE pg_temp." + stage);
  }

 private:
  // `bare` is `declared` without its length or precision. A cast to a length would cut text short silently.
  void SetType(std::string_view bare, std::string_view declared, Column& column) const {
    column.cast = bare;
    const bool is_array = absl::ConsumeSuffix(&bare, "[]");
    const auto known = std::ranges::find(types_, bare, &PostgresType::name);
    if (known != types_.end()) {
      column.type = known->type;
      if (known->copied && !is_array) column.cast.clear();
    }
    if (bare == "numeric") column.type = DecimalOf(declared);
    if (declared.starts_with("timestamp(0)") || declared.starts_with("timestamp(3)")) {
      column.type = arrow::timestamp(
          declared.starts_with("timestamp(0)") ? arrow::TimeUnit::SECOND : arrow::TimeUnit::MILLI,
          static_cast<const arrow::TimestampType&>(*column.type).timezone());
    }
    if (column.type == nullptr) column.type = arrow::utf8();
    if (is_array) column.type = arrow::list(column.type);
  }

  const std::string default_schema_;
  const std::vector<PostgresType> types_ = PostgresTypes();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Dialect>> MakePostgres(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("SELECT current_schema()::text"));
  if (!rows.at(0)[0]) return absl::FailedPreconditionError("no schema of PostgreSQL's search_path exists");
  return std::make_unique<Postgres>(*rows[0][0]);
}

}  // namespace headrace::adbc
