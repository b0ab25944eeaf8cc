// The bounds of a whole table's columns, which DuckDB's optimizer trusts.
#pragma once

#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// Updates the table's counts and bounds for rows that are about to be stored. A bound that cannot be compared
// becomes unknown. Returns the first of the row ids that those rows get.
absl::StatusOr<int64_t> AddToTableStats(Connection& db, const Table& table, int64_t rows, int64_t file_bytes,
                                        const std::vector<ColumnStats>& added);

// Removes the bounds of a column whose type has changed. All snapshots share them, and they cannot suit both
// types.
absl::Status ForgetColumnBounds(Connection& db, int64_t table_id, int64_t column_id);

// Adds to the size of the table's files, for a change that adds no rows. `bytes` may be negative.
absl::Status AddFileBytes(Connection& db, int64_t table_id, int64_t bytes);

absl::StatusOr<int64_t> NextRowId(Connection& db, int64_t table_id);

}  // namespace headrace::lake
