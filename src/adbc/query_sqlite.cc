// In SQLite each value has a type of its own, whatever its column declares. The driver guesses a column's
// type from its first batch, and then fails on other values, or rounds them.
//
// So the query runs twice in one transaction. The first run finds what each column holds. The second comes
// after a made-up row of those types, from which the driver guesses right.
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "adbc/dialect.h"
#include "adbc/query_plan.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::adbc {
namespace {

// Lists the storage classes of a column's values. An integer that a REAL might round counts as "huge".
std::string SurveyOf(const std::string& column) {
  return absl::StrCat("group_concat(DISTINCT CASE WHEN typeof(", column, ") = 'integer' AND ", column,
                      " NOT BETWEEN -9007199254740992 AND 9007199254740992 THEN 'huge' ELSE typeof(", column,
                      ") END)");
}

// The column's expression is its value in the made-up row. `declared` may be null.
absl::StatusOr<QueryColumn> PlanSqliteColumn(const std::string& name, const TypePtr& declared,
                                             const std::string& survey) {
  using Classes = std::set<std::string_view>;
  Classes found = absl::StrSplit(survey, ',', absl::SkipEmpty());
  found.erase("null");
  const arrow::Type::type id = declared ? declared->id() : arrow::Type::NA;
  if (found.empty()) return QueryColumn{name, "''", declared};
  if (found == Classes{"blob"}) return QueryColumn{name, "x'00'"};
  if (found == Classes{"text"}) {
    // The text of a DATE or a UUID is parsed. In an INTEGER or REAL column, text is what is not a number.
    const bool is_parsed = !arrow::is_numeric(id) && id != arrow::Type::BINARY;
    return QueryColumn{name, "''", is_parsed ? declared : nullptr};
  }
  if (found.contains("text") || found.contains("blob") ||
      (found.contains("real") && found.contains("huge"))) {
    return RefusedError(absl::StrCat("column ", Quoted(name),
                                     " mixes values that no one type holds; in the query, write CAST(",
                                     Printable(SqlIdentifier(name)), " AS TEXT) or another type"));
  }
  const bool is_cast = id == arrow::Type::BOOL || id == arrow::Type::DECIMAL128;
  return QueryColumn{name, found.contains("real") ? "0.5" : "0", is_cast ? declared : nullptr};
}

}  // namespace

absl::StatusOr<QueryPlan> PlanSqliteQuery(Connection& db, const std::string& subquery) {
  HEADRACE_RETURN_IF_ERROR(db.Run("PRAGMA busy_timeout = 10000"));
  // A view tells the declared types of its columns. A temporary one leaves the file as it is.
  HEADRACE_RETURN_IF_ERROR(db.Run("CREATE TEMPORARY VIEW headrace_query AS SELECT * FROM " + subquery));
  HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN"));
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows described,
      db.Query("SELECT name, upper(type) FROM pragma_table_info('headrace_query', 'temp') ORDER BY cid"));
  const auto survey = [](std::string* out, const Row& row) { *out += SurveyOf(SqlIdentifier(*row[0])); };
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows found,
      db.Query(absl::StrCat("SELECT ", absl::StrJoin(described, ", ", survey), " FROM temp.headrace_query")));
  QueryPlan plan = {.skipped_rows = 1};
  std::vector<std::string> first_row;
  for (size_t i = 0; i < described.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(QueryColumn column,
                              PlanSqliteColumn(*described[i][0], SqliteTypeOf(described[i][1].value_or("")),
                                               found.at(0)[i].value_or("")));
    first_row.push_back(absl::StrCat(column.expression, " AS ", SqlIdentifier(column.name)));
    plan.columns.push_back(std::move(column));
  }
  plan.sql =
      absl::StrCat("SELECT ", absl::StrJoin(first_row, ", "), " UNION ALL SELECT * FROM temp.headrace_query");
  return plan;
}

}  // namespace headrace::adbc
