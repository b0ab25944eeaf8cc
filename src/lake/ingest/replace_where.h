// Committing a load that replaces the rows which meet a condition; see LoadSpec::replace_where.
#pragma once

#include <span>

#include "lake/ingest/commit.h"

namespace headrace::lake {

// As EndLoads, for a table that exists. `since` is the snapshot at which the load began. Without a primary
// key the rows are `files`, and with one `version`. Either way they are visible at once.
absl::Status EndReplacingLoad(OpenLake& store, const WritePlan& plan, const InsertContext& context,
                              int64_t since, LoadedRows& rows, std::span<PendingLoad> loads);

}  // namespace headrace::lake
