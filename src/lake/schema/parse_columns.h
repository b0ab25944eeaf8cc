// The pieces of SQL in which the command line and Python take columns and sort orders.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"

namespace headrace {

// Reads SQL column definitions, such as `id BIGINT NOT NULL, n INTEGER DEFAULT 0`, for Lake::CreateTable.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ParseColumns(const std::string& definitions);

// Reads such as `day DESC, lower(name) NULLS FIRST`. The defaults are ASC and NULLS LAST.
absl::StatusOr<SortOrder> ParseSortOrder(const std::string& keys);

}  // namespace headrace
