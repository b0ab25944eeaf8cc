// Choosing the files that a compaction rewrites. No disk and no catalog.
#pragma once

#include <vector>

#include "lake/read/table_state.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

enum class Effort {
  // Leaves the table in order, without overlaps and small files, however much it takes to rewrite.
  kThorough,
  // Waits for several files of about one size, so that a row which arrives in a trickle is rewritten only a
  // few times on its way to a file of the target size.
  kTiered,
};

// Each job is a list of indexes into `state.files`, to be merged with each other. The files must have their
// layouts, and be one of TableState::Partitions.
std::vector<std::vector<size_t>> PlanCompaction(const TableState& state, const FileOptions& options,
                                                Effort effort);

}  // namespace headrace::lake
