// Comparing the catalog with the files.
#pragma once

#include <string>
#include <vector>

#include "lake/store.h"

namespace headrace::lake {

// As Lake::Check.
absl::StatusOr<std::vector<std::string>> CheckLakeFiles(Store& store, const CheckOptions& options);

}  // namespace headrace::lake
