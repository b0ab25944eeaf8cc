// Hiding a table's sort order from DuckDB while the table has inlined rows that were deleted.
//
// DuckDB's flush sorts the inlined rows twice: once to write them, and once to learn the positions of the
// deleted ones. The two sorts can disagree, as they do on ties, and then live rows are deleted in place of
// dead ones. Without a sort order its flush is right, and it ignores an order whose dialect is not its own.
#pragma once

#include <cstdint>
#include <string_view>

#include "lake/catalog/connection.h"
#include "lake/catalog/snapshot.h"

namespace headrace::lake {

// Marks the expressions of a hidden order, which are still DuckDB's SQL.
inline constexpr std::string_view kHiddenDialect = "headrace";

// Call this for a snapshot that ends inlined rows of the table.
absl::Status HideSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id);

// Looks for deleted inlined rows, and hides or shows the order to suit. A migration has no `snapshot`.
absl::Status HideOrShowSortOrder(Connection& db, NewSnapshot* snapshot, int64_t table_id);

}  // namespace headrace::lake
