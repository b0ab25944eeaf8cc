// Encoding a few rows without Arrow's IPC writer, which takes microseconds however few they are.
#pragma once

#include <optional>

#include <arrow/type_fwd.h>

#include "headrace/chunk.h"

namespace headrace::columnar {

// A chunk like any other, but with a copy of the values. Nothing unless the batch is at most 2 KiB of plain
// columns that are not slices.
std::optional<Chunk> EncodeIfTiny(const arrow::RecordBatch& batch);

}  // namespace headrace::columnar
