#include <vector>

#include "base/status.h"
#include "columnar/encoder.h"
#include "headrace/columnar.h"
#include "headrace/ingest.h"

namespace headrace {
namespace {

absl::Status AppendEncoded(Producer& producer, absl::StatusOr<std::vector<Chunk>> chunks, uint32_t table) {
  if (!chunks.ok()) {
    producer.Abort(chunks.status());
    return chunks.status();
  }
  for (Chunk& chunk : *chunks) {
    chunk.table = table;
    HEADRACE_RETURN_IF_ERROR(producer.Append(std::move(chunk)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Append(Producer& producer, const arrow::RecordBatch& batch, uint32_t table) {
  return AppendEncoded(producer, EncodeChunks(batch, producer.max_chunk_bytes()), table);
}

absl::Status Append(Producer& producer, ArrowArray* array, const std::shared_ptr<arrow::Schema>& schema,
                    uint32_t table) {
  return AppendEncoded(producer, columnar::EncodeArray(*schema, *array, producer.max_chunk_bytes()), table);
}

}  // namespace headrace
