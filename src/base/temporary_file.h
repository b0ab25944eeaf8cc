// Scratch files that cannot be left behind.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace headrace {

// Makes a file in `folder`, or in the system's temporary folder if that is empty, and removes its name. So
// its space is freed when it is closed, even by a crash. The caller owns the descriptor.
absl::StatusOr<int> OpenTemporaryFile(const std::string& folder);

// For a call on such a file that has set `error_number`. ResourceExhausted if the disk is full.
absl::Status TemporaryFileError(const char* action, const std::string& folder, int error_number);

}  // namespace headrace
