// Sends a source to an Ingest as one load, and starts again where that is safe and may help.
#pragma once

#include <absl/status/statusor.h>

#include "headrace/files.h"
#include "headrace/ingest.h"
#include "headrace/load.h"
#include "pipeline/source.h"

namespace headrace::pipeline {

// Does for any source what headrace/files.h says of LoadFiles, except for the fingerprint.
absl::StatusOr<Receipt> Load(Ingest& ingest, Source& source, LoadSpec spec, const FileOptions& options);

}  // namespace headrace::pipeline
