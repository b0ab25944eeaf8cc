// The lake's snapshots, told by table and load.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/connection.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// As Lake::History.
absl::StatusOr<std::vector<HistoryEntry>> ReadHistory(Connection& db, uint64_t limit,
                                                      const std::optional<TableName>& table);

}  // namespace headrace::lake
