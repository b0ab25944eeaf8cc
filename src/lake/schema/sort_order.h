// A table's sort order: as the catalog stores it, and as columns.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/schema/column.h"
#include "lake/schema/row_expression.h"

namespace headrace::lake {

inline constexpr size_t kMaxSortKeys = 64;

// A row of ducklake_sort_expression.
struct SortExpression {
  bool operator==(const SortExpression&) const = default;

  std::string sql;
  std::string dialect = "duckdb";
  bool descending = false;
  bool nulls_first = false;
};
using SortExpressions = std::vector<SortExpression>;

struct SortColumn {
  bool operator==(const SortColumn& other) const;

  int64_t id = 0;
  bool descending = false;
  bool nulls_first = false;
  std::shared_ptr<const RowExpression> expression;  // If it is set, `id` is zero.
};
using SortColumns = std::vector<SortColumn>;

// Refuses a column that is unknown, nested or named twice, and an expression that cannot be evaluated.
absl::StatusOr<SortExpressions> ExpressionsFor(const SortOrder& order, const Columns& columns);

// Unimplemented, naming it, for an expression that Headrace cannot evaluate.
absl::StatusOr<SortColumns> ResolveSort(const SortExpressions& expressions, const Columns& columns);

// The column's index if the expression is just a column's name, and otherwise -1.
int ColumnNamedBy(const SortExpression& expression, const Columns& columns);

// The name, in quotes if DuckDB needs those.
std::string NameAsSql(const std::string& name);

// Equal for two orders exactly when rows in one are in the other. Empty for none.
std::string SignatureOf(const SortColumns& sort);

// Such as `day DESC NULLS LAST`.
std::string SortAsSql(const SortExpressions& expressions);

}  // namespace headrace::lake
