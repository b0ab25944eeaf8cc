// Encoding an array of the Arrow C Data Interface as it lies. Importing it and running Arrow's IPC writer
// takes a hundred allocations, which cost as much as sending a few thousand rows.
#pragma once

#include <cstddef>
#include <optional>

#include <arrow/type_fwd.h>

#include "headrace/chunk.h"

struct ArrowArray;

namespace headrace::columnar {

// A chunk like any other, which takes `array` over. Nothing, and `array` stays as it was, unless it is a
// batch of plain columns that fits `max_bytes`.
std::optional<Chunk> EncodeIfFlat(ArrowArray& array, const arrow::Schema& schema, size_t max_bytes);

}  // namespace headrace::columnar
