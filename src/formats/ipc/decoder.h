// The decoder of Arrow IPC, as a file or as a stream. A block is one record batch.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "formats/decoder.h"
#include "io/input.h"

namespace headrace::formats {

// Reads the schema.
absl::StatusOr<std::unique_ptr<Decoder>> OpenIpcDecoder(const io::Input& input, const DecodeLimits& limits);

}  // namespace headrace::formats
