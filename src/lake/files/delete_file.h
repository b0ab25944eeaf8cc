// Writing delete files.
#pragma once

#include <string>

#include "lake/catalog/deletes.h"
#include "lake/files/staging.h"
#include "lake/read/delete_history.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

// `data_path` is the absolute path of the data file, and `deletes` is not empty. The result is complete and
// synced. If all the rows were deleted at one snapshot, the file does not say which.
absl::StatusOr<DeleteFile> WriteDeleteFile(const std::string& data_path, const DeleteHistory& deletes,
                                           const FileOptions& options, Staging& staging);

}  // namespace headrace::lake
