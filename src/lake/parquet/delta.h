// Parquet's DELTA_BINARY_PACKED encoding.
#pragma once

#include <string_view>

#include "lake/parquet/bytes.h"

namespace headrace::lake {

// `plain` is at least one 64-bit integer.
void AppendDeltas(std::string_view plain, Bytes& out);

}  // namespace headrace::lake
