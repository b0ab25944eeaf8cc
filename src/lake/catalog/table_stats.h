// The bounds of a whole table's columns, which DuckDB's optimizer trusts.
#pragma once

#include <map>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// Updates the table's counts and bounds for rows that are about to be stored. A bound that cannot be compared
// becomes unknown. Returns the table's next row id, and takes `row_ids` of them.
absl::StatusOr<int64_t> AddToTableStats(Connection& db, const Table& table, int64_t rows, int64_t row_ids,
                                        int64_t file_bytes, const std::vector<ColumnStats>& added);

// The statistics of several parts of a table's rows as one. Leaves out columns that it does not have.
class StatsSum {
 public:
  explicit StatsSum(const Columns& columns);

  void Add(const ColumnStats& more);
  std::vector<ColumnStats> sums() const;

 private:
  std::map<int64_t, TypePtr> types_;  // Of the columns and fields, by id.
  std::map<int64_t, ColumnStats> sums_;
};

// Takes row ids for a later commit. The table must have had rows. Returns the first.
absl::StatusOr<int64_t> ReserveRowIds(Connection& db, NewSnapshot& snapshot, int64_t table_id, int64_t count);

// Narrows the table's bounds to those of all the files that it has in any snapshot, and of `inlined`, which
// has the statistics of its inlined rows.
absl::Status NarrowBounds(Connection& db, const Table& table, StatsSum inlined);

// Removes the bounds of a column whose type has changed. All snapshots share them, and they cannot suit both
// types.
absl::Status ForgetColumnBounds(Connection& db, int64_t table_id, int64_t column_id);

// Adds to the size of the table's files, for a change that adds no rows. `bytes` may be negative.
absl::Status AddFileBytes(Connection& db, int64_t table_id, int64_t bytes);

absl::StatusOr<int64_t> NextRowId(Connection& db, int64_t table_id);

}  // namespace headrace::lake
