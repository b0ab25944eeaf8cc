// Arrow record batches as chunks.
//
// A chunk holds the Arrow IPC messages of one record batch, after those of its dictionaries, so that each can
// be decoded alone. Neither side copies column data, beyond 2 KiB: a chunk shares the buffers of its batch,
// which must not change while it lives.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/chunk.h"
#include "headrace/load.h"

struct ArrowArray;

namespace headrace {

class Producer;

// The value of LoadSpec::format and TableSchema::format for this encoding.
inline constexpr std::string_view kArrowFormat = "arrow";

// Sets `format` and `schema` of `spec`.
absl::Status SetSchema(LoadSpec& spec, const arrow::Schema& schema);

// To and from the `schema` of a LoadSpec or a TableSchema.
absl::StatusOr<std::string> EncodeSchema(const arrow::Schema& schema);
absl::StatusOr<std::shared_ptr<arrow::Schema>> DecodeSchema(std::string_view bytes);

// Encodes the batch as one chunk, or as several if it is larger than `max_bytes`. Fails if a single row is
// too large. For Producer::TryAppend, pass Producer::max_chunk_bytes().
absl::StatusOr<std::vector<Chunk>> EncodeChunks(const arrow::RecordBatch& batch, size_t max_bytes);

// Encodes and appends, as a call on the producer. The sink refuses a batch whose column types are not those
// of the stream's schema. Like the producer's own errors, a failure to encode fails the stream.
// `table` is as in Chunk.
absl::Status Append(Producer& producer, const arrow::RecordBatch& batch, uint32_t table = 0);

// The same for a struct array of the Arrow C Data Interface, which is released whether or not this succeeds.
absl::Status Append(Producer& producer, ArrowArray* array, const std::shared_ptr<arrow::Schema>& schema,
                    uint32_t table = 0);

// Turns a load's chunks back into record batches. Thread-safe, and cheap to copy.
class ChunkDecoder {
 public:
  // Refuses a load that is not in kArrowFormat, or whose schema is malformed.
  static absl::StatusOr<ChunkDecoder> Make(const LoadSpec& spec);

  const std::shared_ptr<arrow::Schema>& schema() const;

  // Validates every offset, index and string, so the result is safe to read whatever was sent; an error is a
  // RefusedError. The batch points into the chunk and keeps it alive.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Decode(const Chunk& chunk) const;

 private:
  struct State;
  explicit ChunkDecoder(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace headrace
