// PostgreSQL's driver gives the types that it does not know as the server's own bytes, turns infinite dates
// and timestamps into finite ones, and flattens arrays of several dimensions. So only simple types are
// selected as they are, and the rest as text.
#include <libpq-fe.h>

#include <algorithm>
#include <memory>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "adbc/postgres_types.h"
#include "adbc/query_plan.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/roomy_decimal.h"

namespace headrace::adbc {
namespace {

// As format_type spells them.
constexpr std::string_view kReadUnchanged[] = {
    "boolean", "smallint",          "integer", "bigint", "real",     "double precision",
    "text",    "character varying", "bpchar",  "bytea",  "interval", "time without time zone"};

// For each column of the query, without running it: its name, its bare type, and its type as declared.
//
// This asks through libpq, since the driver does not tell the digits of a numeric(10,2). A temporary view
// would tell them too, but a standby server cannot create one.
absl::StatusOr<Rows> DescribeQuery(Connection& db, const std::string& sql, const Database& database,
                                   const std::string& uri) {
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;
  const std::unique_ptr<PGconn, decltype(&PQfinish)> server(PQconnectdb(uri.c_str()), PQfinish);
  if (PQstatus(server.get()) != CONNECTION_OK || PQsetClientEncoding(server.get(), "UTF8") != 0)
    return database.CannotConnect(PlainMessage(PQerrorMessage(server.get()), /*from_server=*/false));
  // The transaction keeps a connection pooler from giving the next two calls to different sessions.
  Result result(PQexec(server.get(), "BEGIN READ ONLY"), PQclear);
  const auto succeeded = [&] { return PQresultStatus(result.get()) == PGRES_COMMAND_OK; };
  if (succeeded()) result.reset(PQprepare(server.get(), "", sql.c_str(), 0, nullptr));
  if (succeeded()) result.reset(PQdescribePrepared(server.get(), ""));
  if (!succeeded())
    return absl::InternalError(PlainMessage(PQerrorMessage(server.get()), /*from_server=*/true));

  std::vector<std::string> types;
  types.reserve(PQnfields(result.get()));
  for (int i = 0; i < PQnfields(result.get()); ++i)
    types.push_back(
        absl::StrCat("(", i, ", ", PQftype(result.get(), i), "::oid, ", PQfmod(result.get(), i), ")"));
  if (types.empty()) return RefusedError("the query has no columns");
  HEADRACE_ASSIGN_OR_RETURN(
      Rows rows,
      db.Query(absl::StrCat("SELECT place, format_type(id, -1), format_type(id, modifier) FROM (VALUES ",
                            absl::StrJoin(types, ", "), ") AS t(place, id, modifier) ORDER BY place")));
  for (int i = 0; i < std::ssize(rows); ++i) rows[i][0] = PQfname(result.get(), i);
  return rows;
}

QueryColumn PlanPostgresColumn(const PostgresTypes& types, const Row& described, const std::string& alias) {
  std::string_view bare = *described[1];
  Column known;
  types.Describe(bare, *described[2], known);
  QueryColumn column = {*described[0], alias, known.type};
  const bool is_array = absl::ConsumeSuffix(&bare, "[]");
  const std::string_view brackets = is_array ? "[]" : "";
  if (bare == "numeric" && described[1] == described[2])
    column.type = is_array ? arrow::list(RoomyDecimal()) : RoomyDecimal();
  if (bare == "money") absl::StrAppend(&column.expression, "::numeric", brackets);
  // Leave the session's time zone alone, since the query may depend on it.
  if (bare == "timestamp with time zone" && !is_array)
    column.expression = "(" + alias + " AT TIME ZONE 'UTC')";
  const bool is_unchanged = std::ranges::count(kReadUnchanged, bare) > 0;
  const std::string selected_type = absl::StrCat(is_unchanged ? bare : "text", brackets);
  if (!is_unchanged) absl::StrAppend(&column.expression, "::", selected_type);
  if (is_array) {
    // SQL cannot raise an error, but a cast that fails quotes its text.
    column.expression =
        absl::StrCat("CASE WHEN array_ndims(", alias, ") > 1 THEN (",
                     "'cast an array of several dimensions to text in the query: ' || array_dims(", alias,
                     "))::", selected_type, " ELSE ", column.expression, " END");
  }
  return column;
}

}  // namespace

absl::StatusOr<QueryPlan> PlanPostgresQuery(Connection& db, const std::string& subquery,
                                            const Database& database, const std::string& uri) {
  for (const char* sql :
       {"BEGIN READ ONLY", "SET LOCAL client_encoding = 'UTF8'", "SET LOCAL datestyle = ISO"})
    HEADRACE_RETURN_IF_ERROR(db.Run(sql));
  HEADRACE_ASSIGN_OR_RETURN(const PostgresTypes types, PostgresTypes::Of(db));
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows described,
      DescribeQuery(db, "SELECT * FROM " + subquery + " AS headrace_query", database, uri));
  QueryPlan plan = {.options = {{"adbc.postgresql.batch_size_hint_bytes", absl::StrCat(2 << 20)}}};
  for (const Row& row : described)
    plan.columns.push_back(PlanPostgresColumn(types, row, ColumnAlias(plan.columns.size())));
  plan.sql = SelectColumns(plan.columns, subquery);
  // If a query fails before its first row, the old driver only misses the header of the result. It tells the
  // cause if it is asked for no result.
  plan.vague_error = "ReadHeader failed";
  plan.probe = plan.sql + " LIMIT 1";
  return plan;
}

}  // namespace headrace::adbc
