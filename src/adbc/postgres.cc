#include <functional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "adbc/postgres_types.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "types/logical_type.h"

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

class Postgres final : public Dialect {
 public:
  Postgres(std::string default_schema, PostgresTypes types)
      : Dialect({.classify = ClassifyPostgres,
                 .max_name_bytes = 63,
                 .waits_for_others = true,
                 .own_schema = "public",
                 .lock_rows = " ORDER BY name FOR UPDATE",
                 .skip_locked = " FOR UPDATE SKIP LOCKED",
                 .with_given_values = " OVERRIDING SYSTEM VALUE"}),
        default_schema_(std::move(default_schema)),
        types_(std::move(types)) {}

  absl::Status SetUp(Connection& db, absl::Duration busy_timeout) const override {
    HEADRACE_RETURN_IF_ERROR(db.Run("SET client_encoding = 'UTF8'"));
    HEADRACE_RETURN_IF_ERROR(db.Run("SET standard_conforming_strings = on"));
    // In the SQL standard's style, the first sign of an interval's text would hold for all its parts.
    HEADRACE_RETURN_IF_ERROR(db.Run("SET intervalstyle = postgres"));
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

  absl::StatusOr<TableDefinition> Describe(Connection& db, const TableName& name) const override {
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
    TableDefinition table = {.name = name};
    for (const Row& row : rows) {
      Column column = {.name = *row[0], .nullable = row[3] == "false"};
      types_.Describe(*row[1], *row[2], column);
      table.columns.push_back(std::move(column));
    }
    return table;
  }

  // The identity is the table's object id. Restoring a dump changes every such id. So those of the database
  // and of the table that stores identities come before the slash.
  absl::StatusOr<std::optional<std::string>> IdentityOf(Connection& db,
                                                        const TableName& name) const override {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query(absl::StrCat(
            "SELECT d.oid || '/' || own.oid || '/' || t.oid FROM pg_database d, pg_class own, pg_class t "
            "WHERE d.datname = current_database() AND own.oid = to_regclass('public.headrace_sink_position') "
            "AND has_table_privilege(own.oid, 'SELECT') AND has_table_privilege(own.oid, 'INSERT') "
            "AND has_table_privilege(own.oid, 'UPDATE') AND has_table_privilege(own.oid, 'DELETE') "
            "AND has_table_privilege(t.oid, 'SELECT') AND t.oid = to_regclass(",
            SqlLiteral(name.sql), ")")));
    return rows.empty() ? std::nullopt : rows[0][0];
  }

  absl::StatusOr<Rows> PrimaryKeyOf(Connection& db, const TableName& name) const override {
    return db.Query(
        absl::StrCat("SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid "
                     "AND attnum = ANY (conkey) WHERE contype = 'p' AND conrelid = to_regclass(",
                     SqlLiteral(name.sql), ")"));
  }

  absl::Status Begin(Connection& db, std::span<const TableToUse> tables, bool wait) const override {
    // Locking a table that is not there ends the transaction. So begin again, knowing that.
    std::vector<bool> is_missing(tables.size());
    for (size_t locked = 0; locked < tables.size();) {
      if (locked == 0) HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN ISOLATION LEVEL READ COMMITTED"));
      absl::Status status =
          is_missing[locked] ? LockName(db, tables[locked], wait) : Lock(db, tables[locked], wait);
      if (absl::IsNotFound(status) && !is_missing[locked]) {
        is_missing[std::exchange(locked, 0)] = true;
        HEADRACE_RETURN_IF_ERROR(db.Run("ROLLBACK"));
        continue;
      }
      HEADRACE_RETURN_IF_ERROR(status);
      ++locked;
    }
    // The tables get their rows one after the other, and not in the order in which those came.
    return tables.size() == 1 ? absl::OkStatus() : db.Run("SET CONSTRAINTS ALL DEFERRED");
  }

  // Creates the schema in a transaction of its own. Otherwise loads into its other tables would wait for this
  // load to commit.
  absl::StatusOr<bool> MakeSchema(Connection& db, const TableName& name) const override {
    const std::string ask = "SELECT 1 FROM pg_namespace WHERE nspname = " + SqlLiteral(name.schema);
    HEADRACE_ASSIGN_OR_RETURN(Rows found, db.Query(ask));
    if (!found.empty()) return false;
    HEADRACE_RETURN_IF_ERROR(db.Run("ROLLBACK"));
    absl::Status created = db.Run("CREATE SCHEMA " + SqlIdentifier(name.schema));
    HEADRACE_ASSIGN_OR_RETURN(found, db.Query(ask));
    if (found.empty() && !created.ok()) return created;
    HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN"));
    return true;
  }

  // A DELETE also empties the table's partitions and children, to which keys may refer as well.
  absl::StatusOr<Rows> CascadesOf(Connection& db, const TableName& name) const override {
    return db.Query(
        absl::StrCat("WITH RECURSIVE emptied(id) AS (SELECT to_regclass(", SqlLiteral(name.sql),
                     ")::oid "
                     "UNION SELECT inhrelid FROM pg_inherits JOIN emptied ON inhparent = id) "
                     "SELECT DISTINCT conrelid::regclass::text FROM pg_constraint "
                     "WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') "
                     "AND confrelid IN (TABLE emptied) AND conrelid NOT IN (TABLE emptied) ORDER BY 1"));
  }

  std::string DeclaredType(const arrow::DataType& type) const override { return types_.Declared(type); }

  absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values) const override {
    return PostgresTypes::Encode(column, values);
  }

  absl::Status Append(Connection& db, const TableDefinition& table,
                      const arrow::RecordBatchVector& rows) const override {
    if (!table.staged) {
      return db.Ingest({{ADBC_INGEST_OPTION_TARGET_DB_SCHEMA, table.name.schema},
                        {ADBC_INGEST_OPTION_TARGET_TABLE, table.name.table}},
                       rows);
    }
    std::vector<Column> staged = table.columns;
    staged.push_back({kOrdinalColumn, arrow::int64()});
    HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector counted, WithOrdinals(rows));
    HEADRACE_ASSIGN_OR_RETURN(const std::string stage, Stage(db, staged, counted));
    const auto format = [](std::string* out, const Column& column) { *out += StagedValue(column); };
    HEADRACE_RETURN_IF_ERROR(
        db.Run(absl::StrCat("INSERT INTO ", table.name.sql, " (", ColumnList(table.columns), ")",
                            traits.with_given_values, " SELECT ", absl::StrJoin(table.columns, ", ", format),
                            " FROM pg_temp.", stage, " s ORDER BY ", kOrdinalColumn)));
    HEADRACE_RETURN_IF_ERROR(CheckStaged(db, table.columns, stage));
    return EndStage(db, stage);
  }

  // The table is kept for the session, since a new one for each commit would bloat the system catalog.
  absl::StatusOr<std::string> Stage(Connection& db, const std::vector<Column>& columns,
                                    const arrow::RecordBatchVector& rows) const override {
    const std::string definitions =
        absl::StrJoin(columns, ", ", [this](std::string* out, const Column& column) {
          absl::StrAppend(out, SqlIdentifier(column.name), " ",
                          column.cast.empty() ? DeclaredType(*column.type) : "text");
        });
    std::string stage = absl::StrCat("headrace_stage_", absl::Hex(std::hash<std::string>()(definitions)));
    HEADRACE_RETURN_IF_ERROR(
        db.Run(absl::StrCat("CREATE TEMPORARY TABLE IF NOT EXISTS ", stage, " (", definitions, ")")));
    HEADRACE_RETURN_IF_ERROR(db.Ingest(
        {{ADBC_INGEST_OPTION_TARGET_TABLE, stage}, {ADBC_INGEST_OPTION_TEMPORARY, ADBC_OPTION_VALUE_ENABLED}},
        rows));
    return stage;
  }

  // This checks for rounding only after a statement has shown that every value parses. In a query, the driver
  // would not tell a value that does not parse from a lost connection.
  absl::Status CheckStaged(Connection& db, const std::vector<Column>& columns,
                           const std::string& stage) const override {
    for (const Column& column : columns) {
      if (!column.narrow_type.empty()) HEADRACE_RETURN_IF_ERROR(CheckKept(db, column, stage));
    }
    return absl::OkStatus();
  }

  absl::Status EndStage(Connection& db, const std::string& stage) const override {
    return db.Run("TRUNCATE pg_temp." + stage);
  }

 private:
  static absl::Status Lock(Connection& db, const TableToUse& table, bool wait) {
    constexpr const char* kModes[] = {"ROW EXCLUSIVE", "SHARE ROW EXCLUSIVE", "ACCESS EXCLUSIVE"};
    return db.Run(absl::StrCat("LOCK TABLE ", table.name.sql, " IN ", kModes[static_cast<int>(table.use)],
                               " MODE", wait ? "" : " NOWAIT"));
  }

  // Where there was no table to lock, takes an advisory lock on its name, since another server may be
  // creating it.
  static absl::Status LockName(Connection& db, const TableToUse& table, bool wait) {
    const TableName& name = table.name;
    const std::string key = absl::StrCat("(hashtext('headrace'), hashtext(", SqlLiteral(name.key), "))");
    if (wait) HEADRACE_RETURN_IF_ERROR(db.Run("SELECT pg_advisory_xact_lock" + key));
    HEADRACE_ASSIGN_OR_RETURN(const Rows taken, db.Query("SELECT pg_try_advisory_xact_lock" + key));
    if (taken.at(0)[0] != "true") return absl::DeadlineExceededError("another load is creating the table");
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows found,
        db.Query(absl::StrCat("SELECT 1 FROM pg_tables WHERE schemaname = ", SqlLiteral(name.schema),
                              " AND tablename = ", SqlLiteral(name.table))));
    return found.empty() ? absl::OkStatus() : Lock(db, table, wait);
  }

  // Refuses the first value in `stage` that the column has rounded or cut.
  static absl::Status CheckKept(Connection& db, const Column& column, const std::string& stage) {
    const std::string name = SqlIdentifier(column.name);
    const std::string value = absl::StrCat(name, "::", column.cast);
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows changed, db.Query(absl::StrCat("SELECT ", name, " FROM pg_temp.", stage, " WHERE ", value,
                                                  " IS DISTINCT FROM ", value, "::", column.narrow_type,
                                                  "::", column.cast, " ORDER BY headrace_ordinal LIMIT 1")));
    if (changed.empty()) return absl::OkStatus();
    return RefusedError(absl::StrCat("column ", Quoted(column.name), ": ", Quoted(changed[0][0].value_or("")),
                                     " cannot be stored exactly as ", column.narrow_type));
  }

  const std::string default_schema_;
  const PostgresTypes types_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Dialect>> MakePostgres(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("SELECT current_schema()::text"));
  if (!rows.at(0)[0]) return absl::FailedPreconditionError("no schema of PostgreSQL's search_path exists");
  HEADRACE_ASSIGN_OR_RETURN(PostgresTypes types, PostgresTypes::Of(db));
  return std::make_unique<Postgres>(*rows[0][0], std::move(types));
}

}  // namespace headrace::adbc
