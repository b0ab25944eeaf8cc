// Deciding when to flush, compact and expire.
#pragma once

#include <stop_token>

#include "lake/keys/open_lake.h"

namespace headrace::lake {

// Implements Lake::RunUpkeep. Flushes run on the caller's thread, and compaction and expiry on another, so
// that a long compaction does not let inlined rows pile up.
void RunSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop);

}  // namespace headrace::lake
