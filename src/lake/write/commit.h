// The catalog transactions that end loads.
#pragma once

#include <string>
#include <vector>

#include "lake/catalog/loads.h"
#include "lake/store.h"
#include "lake/write/staging.h"
#include "lake/write/write_plan.h"

namespace headrace::lake {

// Makes the load visible, or with `expires` prepares it. Returns the first receipt, as a duplicate, if its
// label has got that far before. Whatever the result, `staging` is dealt with.
absl::StatusOr<Receipt> EndLoad(Store& store, const WritePlan& plan, Staging& staging, StagedLoad load,
                                std::optional<absl::Time> expires);

// As Sink::CommitPrepared and Sink::AbortPrepared.
absl::StatusOr<std::vector<Receipt>> CommitPrepared(Store& store, const TableName& name,
                                                    const std::vector<std::string>& labels);
absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label);

}  // namespace headrace::lake
