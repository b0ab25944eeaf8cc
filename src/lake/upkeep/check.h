// Comparing the catalog with the files.
#pragma once

#include <string>
#include <vector>

#include "lake/store.h"

namespace headrace::lake {

// Implements Lake::Check. Returns a message for each fault.
absl::StatusOr<std::vector<std::string>> CheckLakeFiles(Store& store, const CheckOptions& options);

}  // namespace headrace::lake
