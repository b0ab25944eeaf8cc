// Sink::CommitPrepared and Sink::AbortPrepared.
#pragma once

#include <string>
#include <vector>

#include "lake/keys/open_lake.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

absl::StatusOr<std::vector<Receipt>> CommitPrepared(OpenLake& store, const TableName& name,
                                                    const std::vector<std::string>& labels);
absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label);

// The names of the other tables, if the load is part of a prepared transaction.
absl::StatusOr<std::vector<std::string>> OtherTablesOfPrepared(Connection& db, int64_t table_id,
                                                               const std::string& label);

}  // namespace headrace::lake
