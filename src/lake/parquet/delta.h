// Parquet's DELTA_BINARY_PACKED and DELTA_LENGTH_BYTE_ARRAY encodings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lake/bytes.h"

namespace headrace::lake {

// A signed integer as a varint, as both these encodings and Thrift write it.
void AppendZigzag(int64_t value, Bytes& out);

// `plain` is at least one 64-bit integer.
void AppendDeltas(std::string_view plain, Bytes& out);

// `plain` is `count` strings, at least one, each after its length.
void AppendLengthsAndBytes(const Bytes& plain, size_t count, Bytes& out);

}  // namespace headrace::lake
