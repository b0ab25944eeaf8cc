// Checks the options that a user gives for files.
#pragma once

#include <string_view>

#include <absl/status/statusor.h>

#include "formats/sniff/read_options.h"
#include "headrace/files.h"

namespace headrace::sources {

absl::StatusOr<formats::ReadOptions> ToReadOptions(const FileOptions& options);

// Refuses an option that would have no effect on a file in this format.
absl::Status CheckOptionsApply(const formats::ReadOptions& options, formats::Format format,
                               std::string_view file);

}  // namespace headrace::sources
