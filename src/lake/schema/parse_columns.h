// The pieces of SQL in which the command line and Python take columns, sort orders and filters.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"

namespace headrace {

// Reads SQL column definitions, such as `id BIGINT NOT NULL, n INTEGER DEFAULT 0`, for Lake::CreateTable.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ParseColumns(const std::string& definitions);

// Reads such as `day DESC, name NULLS FIRST`. The defaults are ASC and NULLS LAST.
absl::StatusOr<SortOrder> ParseSortOrder(const std::string& keys);

// Reads COLUMN OP VALUE, such as `total >= 10.5` or `"first name" = 'Ann'`.
absl::StatusOr<ScanFilter> ParseFilter(const std::string& condition);

}  // namespace headrace
