// Reading a table's files, one after the other.
#pragma once

#include <memory>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "lake/catalog/files.h"
#include "lake/schema/column.h"

namespace headrace::lake {

// Matches by field id. The paths are absolute, and each is opened when its turn comes.
absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ScanFiles(const Columns& columns,
                                                                    std::vector<ListedFile> files);

}  // namespace headrace::lake
