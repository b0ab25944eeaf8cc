// Decoding many small chunks as one record batch.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "headrace/columnar.h"

namespace headrace {

// The chunks' rows in order, as safe to read as those of ChunkDecoder::Decode. Arrow takes microseconds to
// open a chunk, however few rows it has, so runs of small chunks with plain columns are copied into one
// batch.
//
// Against decoding each chunk with Arrow, this gains 17% in `./dev bench merge` with 64 native clients.
absl::StatusOr<std::vector<std::shared_ptr<arrow::RecordBatch>>> DecodeTogether(
    const ChunkDecoder& decoder, std::span<const Chunk> chunks);

}  // namespace headrace
