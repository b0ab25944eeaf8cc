// The start of a chunk whose columns have no children, for the encoders that write it by themselves.
#pragma once

#include <cstdint>

#include "columnar/chunk_layout.h"

namespace headrace::columnar {

// The chunk's start, as far as it has a fixed size: FlatBuffers for Message and RecordBatch in Arrow's
// Message.fbs. A table follows its layout, which is its own size, the table's, and the place of each field.
struct FlatHead {
  uint64_t signature = 0;
  uint32_t marker = kMessageMarker;
  uint32_t metadata_bytes = 0;

  uint32_t to_message = 16;
  uint16_t message_layout[6] = {12, 20, 16, 18, 4, 8};  // version, header_type, header, bodyLength
  int32_t back_to_message_layout = 12;
  uint32_t to_batch = 36;
  int64_t body_bytes = 0;
  int16_t version = 4;                            // V5
  uint8_t type[6] = {3};                          // RecordBatch, and padding.
  uint16_t batch_layout[8] = {10, 20, 8, 4, 16};  // length, nodes, buffers
  int32_t back_to_batch_layout = 16;
  uint32_t to_nodes = 16;
  int64_t rows = 0;
  uint32_t to_buffers = 0;
  uint32_t nodes = 0;
};
static_assert(sizeof(FlatHead) == 96);

}  // namespace headrace::columnar
