// The decoder of Parquet. A block is a row group, decoded a batch at a time.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "formats/decoder.h"
#include "io/input.h"

namespace headrace::formats {

// Reads the schema.
absl::StatusOr<std::unique_ptr<Decoder>> OpenParquetDecoder(const io::Input& input,
                                                            const DecodeLimits& limits);

}  // namespace headrace::formats
