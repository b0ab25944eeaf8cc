// Sorting a load's rows before it commits.
#pragma once

#include <vector>

#include "lake/files/staging.h"
#include "lake/ingest/write_plan.h"

namespace headrace::lake {

// Replaces the staged files by others, in the plan's sort order. Rows with equal keys keep their order.
absl::StatusOr<std::vector<DataFile>> SortLoadedFiles(const WritePlan& plan, const InsertContext& context,
                                                      Staging& staging, const std::vector<DataFile>& files);

}  // namespace headrace::lake
