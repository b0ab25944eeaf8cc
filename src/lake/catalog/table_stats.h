// The bounds of a whole table's columns, which DuckDB's optimizer trusts.
#pragma once

#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// Makes them cover a file that is not yet listed. A bound that cannot be compared becomes unknown.
// `first_rows` says that the table has never had a row.
absl::Status WidenTableStats(Connection& db, const Table& table, const std::vector<ColumnStats>& file,
                             bool first_rows);

}  // namespace headrace::lake
