// Sends a source to an Ingest as one load, and starts again where that is safe and may help.
#pragma once

#include <absl/status/statusor.h>

#include "headrace/files.h"
#include "headrace/ingest.h"
#include "headrace/load.h"
#include "pipeline/source.h"

namespace headrace::pipeline {

// Does for any source what headrace/files.h says of LoadFiles.
absl::StatusOr<Receipt> Load(Ingest& ingest, Source& source, LoadSpec spec, const FileOptions& options);

// The refusal of a replacing load without rows, unless FileOptions::allow_empty is set.
absl::Status NothingToReplaceWith(const std::string& table);

}  // namespace headrace::pipeline
