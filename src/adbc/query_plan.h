// How a user's query is asked of each database. No driver gives every type unchanged, so the query is wrapped
// in one that selects each column in a form which the driver does, and the reader casts that back.
#pragma once

#include <string>
#include <vector>

#include "adbc/connection.h"
#include "types/logical_type.h"

namespace headrace::adbc {

struct QueryColumn {
  std::string name;
  std::string expression;  // What to select, in terms of ColumnAlias.
  TypePtr type;            // What that is cast to. Null: the driver's own type.
};

struct QueryPlan {
  std::vector<QueryColumn> columns;
  std::string sql;
  StatementOptions options;
  int64_t skipped_rows = 0;  // The first rows of `sql`, which are not the user's.

  // A driver may give an error that hides its cause. If one holds `vague_error`, then `probe` is run, which
  // fails with the cause.
  std::string vague_error;
  std::string probe;
};

// Each begins a transaction on `db`. `subquery` is the user's query in parentheses.
absl::StatusOr<QueryPlan> PlanDuckDbQuery(Connection& db, const std::string& subquery);
absl::StatusOr<QueryPlan> PlanSqliteQuery(Connection& db, const std::string& subquery);
absl::StatusOr<QueryPlan> PlanPostgresQuery(Connection& db, const std::string& subquery,
                                            const Database& database, const std::string& uri);

// The name of the user's column at this place, counted from 0, in SelectColumns.
std::string ColumnAlias(size_t place);

// Selects the columns' expressions from `subquery`, under their names.
std::string SelectColumns(const std::vector<QueryColumn>& columns, const std::string& subquery);

}  // namespace headrace::adbc
