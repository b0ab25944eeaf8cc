#include <utility>

#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/flat_encoder.h"
#include "headrace/columnar.h"
#include "headrace/ingest.h"

namespace headrace {
namespace {

absl::Status FailStream(Producer& producer, const absl::Status& cause) {
  producer.Abort(cause);
  return cause;
}

}  // namespace

absl::Status Append(Producer& producer, const arrow::RecordBatch& batch, uint32_t table) {
  auto chunks = EncodeChunks(batch, producer.max_chunk_bytes());
  if (!chunks.ok()) return FailStream(producer, chunks.status());
  for (Chunk& chunk : *chunks) {
    chunk.table = table;
    HEADRACE_RETURN_IF_ERROR(producer.Append(std::move(chunk)));
  }
  return absl::OkStatus();
}

absl::Status Append(Producer& producer, ArrowArray* array, const std::shared_ptr<arrow::Schema>& schema,
                    uint32_t table) {
  if (std::optional<Chunk> chunk = columnar::EncodeIfFlat(*array, *schema, producer.max_chunk_bytes())) {
    chunk->table = table;
    return producer.Append(*std::move(chunk));
  }
  const auto batch = FromArrow(arrow::ImportRecordBatch(array, schema));
  if (!batch.ok()) return FailStream(producer, Annotate(batch.status(), "importing an Arrow array"));
  return Append(producer, **batch, table);
}

}  // namespace headrace
