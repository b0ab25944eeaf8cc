// FileOptions::new_files_only: each file is a SourcePart, which the sink stores with its rows.
#pragma once

#include <absl/status/statusor.h>

#include "headrace/files.h"
#include "sources/file_source.h"

namespace headrace::sources {

// Loads those files of `all` that the table has no record of.
absl::StatusOr<Receipt> LoadNewFiles(Ingest& ingest, const FileSource& all, const LoadSpec& spec,
                                     const FileOptions& options);

}  // namespace headrace::sources
