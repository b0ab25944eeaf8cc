// Deciding when to flush, compact and expire.
#pragma once

#include <stop_token>

#include "lake/keys/open_lake.h"

namespace headrace::lake {

// As Lake::RunUpkeep. Flushes have a thread to themselves, so that a long compaction does not let rows pile
// up.
void RunSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop);

}  // namespace headrace::lake
