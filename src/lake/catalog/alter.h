// Changing a table's columns, sort order and options.
#pragma once

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// As Lake::AlterTable.
absl::Status AlterTable(Connection& db, NewSnapshot& snapshot, const Table& table, const TableChange& change);

// The columns are numbered after LastColumnId. Updates `table`.
absl::Status AddColumns(Connection& db, NewSnapshot& snapshot, Table& table, const Columns& added);

// Ends the table's sort order, and starts this one unless it is empty.
absl::Status StoreSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                            const SortExpressions& sort);

// For a file that was written with the `old_columns`, since its bounds are read in the types of today's.
void WidenBounds(const Columns& old_columns, const Table& table, DataFile& file);

// FailedPrecondition while the table has a prepared load.
absl::Status CheckNothingPrepared(Connection& db, const Table& table);

}  // namespace headrace::lake
