// Arrays of the Arrow C Data Interface as chunks.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "encoder/field.h"
#include "headrace/chunk.h"

struct ArrowArray;

namespace headrace::encoder {

// As ArrowEncoder::Encode, for a struct array with these columns.
absl::StatusOr<std::vector<Chunk>> EncodeArray(std::span<const Field> columns, ArrowArray& array,
                                               size_t max_bytes);

}  // namespace headrace::encoder
