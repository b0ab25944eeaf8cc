// Encoding a batch whose columns have no children, without Arrow's IPC writer. That writer takes microseconds
// and dozens of allocations for each batch, however small. The chunks are valid IPC like any others.
#pragma once

#include <cstddef>
#include <optional>

#include <arrow/type_fwd.h>

#include "headrace/chunk.h"

struct ArrowArray;

namespace headrace::columnar {

// Copies a few rows into a chunk of one range. Unset unless the batch has at most 64 rows and 2 KiB.
//
// Against Arrow's writer, this gains 9% in `./dev bench merge` with 64 native clients.
std::optional<Chunk> EncodeIfTiny(const arrow::RecordBatch& batch);

// Makes a chunk that points into an array of the Arrow C Data Interface, and takes that array over. Unset if
// the batch is tiny, is over `max_bytes` or has other kinds of column; `array` then stays as it was.
//
// Against importing the array for Arrow's writer, this gains 10% from Python in `./dev bench embed`.
std::optional<Chunk> EncodeIfFlat(ArrowArray& array, const arrow::Schema& schema, size_t max_bytes);

}  // namespace headrace::columnar
