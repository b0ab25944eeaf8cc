// Changing a table's name, columns, sort order, partitioning and options.
#pragma once

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// The catalog's part of Lake::AlterTable. The same snapshot must replace the rows, if ColumnsToRewriteFor
// says so.
absl::Status AlterTable(Connection& db, NewSnapshot& snapshot, const Table& table, const TableChange& change);

// The table's columns with the types of `fields`, apart from those that only need to be widened. So if they
// differ from the table's, its rows must be rewritten for them. Refuses what AlterTable would.
absl::StatusOr<Columns> ColumnsToRewriteFor(Connection& db, const Table& table,
                                            const arrow::FieldVector& fields);

// Gives the table, in the catalog and in `table`, the columns `grown`; see schema/growth.h.
absl::Status AddColumns(Connection& db, NewSnapshot& snapshot, Table& table, const Columns& grown);

// Gives the table the columns, the sort order and the partitioning that it had as `then`, at `restored`.
absl::Status RestoreSchema(Connection& db, NewSnapshot& snapshot, const Table& table, const Table& then,
                           int64_t restored);

// Ends the table's sort order, and starts this one unless it is empty.
absl::Status StoreSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                            const SortExpressions& sort);

// Converts the FLOAT bounds of a file that was written with `old_columns` to DOUBLE, where the column has
// been widened since. Readers parse a file's bounds in the column's current type.
void WidenBounds(const Columns& old_columns, const Table& table, DataFile& file);

// FailedPrecondition while the table has a prepared load.
absl::Status CheckNothingPrepared(Connection& db, const Table& table);

}  // namespace headrace::lake
