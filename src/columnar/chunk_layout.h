// What the encoder and the decoder of Arrow chunks agree on. See "Arrow chunks" in docs/protocol.md.
#pragma once

#include <cstddef>
#include <cstdint>

#include <arrow/type_fwd.h>

namespace headrace::columnar {

// Each IPC message starts with this marker and the length of its metadata, as in an IPC stream.
inline constexpr uint32_t kMessageMarker = 0xffffffff;
inline constexpr size_t kMessagePrefixBytes = 8;

// Some types take no bytes per row, so the size of a chunk does not bound its rows.
inline constexpr int64_t kMaxChunkRows = INT32_MAX;

// A hash of the columns' names and types, with which each chunk starts. IPC record batches carry no types, so
// without it a batch of doubles would read as a stream's integers.
uint64_t Signature(const arrow::Schema& schema);

bool HasDictionary(const arrow::Schema& schema);

}  // namespace headrace::columnar
