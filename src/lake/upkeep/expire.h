// Removing old snapshots, and the files that only they needed.
#pragma once

#include <stop_token>

#include "lake/catalog/obstruction.h"
#include "lake/store.h"

namespace headrace::lake {

// Implements Lake::Expire, in short transactions. After `stop` it leaves the rest for the next call.
absl::StatusOr<ExpireResult> ExpireLake(Store& store, const ExpireOptions& given, const std::stop_token& stop,
                                        const Timeouts& timeouts = {});

}  // namespace headrace::lake
