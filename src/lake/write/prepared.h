// Sink::CommitPrepared and Sink::AbortPrepared.
#pragma once

#include <string>
#include <vector>

#include "base/watchdog.h"
#include "lake/schema/table_name.h"
#include "lake/store.h"

namespace headrace::lake {

absl::StatusOr<std::vector<Receipt>> CommitPrepared(Store& store, const TableName& name,
                                                    const std::vector<std::string>& labels,
                                                    const Watchdog::Moment& began);
absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label);

}  // namespace headrace::lake
