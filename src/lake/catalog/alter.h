// Changing a table's columns, sort order and options.
#pragma once

#include "lake/catalog/tables.h"

namespace headrace::lake {

// As Lake::AlterTable.
absl::Status AlterTable(Connection& db, NewSnapshot& snapshot, const Table& table, const TableChange& change);

// The columns are numbered after LastColumnId. Updates `table`.
absl::Status AddColumns(Connection& db, NewSnapshot& snapshot, Table& table, const Columns& added);

// Ends the table's sort order, and starts this one unless it is empty.
absl::Status StoreSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                            const SortExpressions& sort);

// The shortest text of a FLOAT is another number as a DOUBLE, and may then no longer be a bound.
Value RespellAsDouble(const Value& bound);

// FailedPrecondition while the table has a prepared load.
absl::Status CheckNothingPrepared(Connection& db, const Table& table);

}  // namespace headrace::lake
