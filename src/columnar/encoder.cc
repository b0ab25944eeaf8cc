#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/builder_base.h>
#include <arrow/buffer.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/chunk_layout.h"
#include "columnar/flat_encoder.h"
#include "headrace/columnar.h"

namespace headrace {
namespace {

constexpr char kZeros[8] = {};

size_t Padding(size_t size) { return -size & 7; }

// What an encoded chunk's ranges point into.
struct Encoded {
  std::vector<arrow::ipc::IpcPayload> messages;
  std::vector<std::string> headers;  // One for each message: its prefix and metadata.
};

arrow::Result<std::vector<arrow::ipc::IpcPayload>> MessagesOf(const arrow::RecordBatch& batch) {
  const auto options = arrow::ipc::IpcWriteOptions::Defaults();
  std::vector<arrow::ipc::IpcPayload> messages;
  if (columnar::HasDictionary(*batch.schema())) {
    const arrow::ipc::DictionaryFieldMapper mapper(*batch.schema());
    ARROW_ASSIGN_OR_RAISE(const auto dictionaries, arrow::ipc::CollectDictionaries(batch, mapper));
    for (const auto& [id, values] : dictionaries) {
      ARROW_RETURN_NOT_OK(arrow::ipc::GetDictionaryPayload(id, values, options, &messages.emplace_back()));
    }
  }
  ARROW_RETURN_NOT_OK(arrow::ipc::GetRecordBatchPayload(batch, options, &messages.emplace_back()));
  return messages;
}

template <typename T>
void AppendNumber(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

absl::StatusOr<Chunk> EncodeWhole(const arrow::RecordBatch& batch) {
  if (std::optional<Chunk> tiny = columnar::EncodeIfTiny(batch)) return *std::move(tiny);
  auto encoded = std::make_shared<Encoded>();
  HEADRACE_ASSIGN_OR_RETURN(encoded->messages, FromArrow(MessagesOf(batch)));
  encoded->headers.resize(encoded->messages.size());
  AppendNumber(encoded->headers[0], columnar::Signature(*batch.schema()));

  Chunk chunk{.rows = static_cast<uint64_t>(batch.num_rows())};
  chunk.ranges.reserve(1 + 2 * encoded->messages.back().body_buffers.size());
  for (size_t i = 0; i < encoded->messages.size(); ++i) {
    const arrow::ipc::IpcPayload& message = encoded->messages[i];
    const std::string_view metadata(*message.metadata);
    std::string& header = encoded->headers[i];
    AppendNumber(header, columnar::kMessageMarker);
    AppendNumber(header, static_cast<uint32_t>(metadata.size() + Padding(metadata.size())));
    header.append(metadata).append(Padding(metadata.size()), '\0');
    chunk.ranges.emplace_back(header);
    for (const auto& buffer : message.body_buffers) {
      if (buffer == nullptr || buffer->size() == 0) continue;
      if (!buffer->is_cpu()) return RefusedError("the record batch is not in main memory");
      chunk.ranges.emplace_back(*buffer);
      if (const size_t padding = Padding(buffer->size())) chunk.ranges.emplace_back(kZeros, padding);
    }
  }
  chunk.owner = std::move(encoded);
  return chunk;
}

// A slice of a dictionary or a view still carries all the values of its parent; a copy has only its own.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Compact(const arrow::RecordBatch& batch) {
  arrow::ArrayVector columns = batch.columns();
  for (auto& column : columns) {
    auto builder = arrow::MakeBuilderExactIndex(column->type());
    if (!builder.ok()) continue;
    const arrow::Status status = (*builder)->AppendArraySlice(*column->data(), 0, column->length());
    if (status.IsNotImplemented()) continue;
    ARROW_RETURN_NOT_OK(status);
    ARROW_ASSIGN_OR_RAISE(column, (*builder)->Finish());
  }
  return arrow::RecordBatch::Make(batch.schema(), batch.num_rows(), std::move(columns));
}

// Encodes the batch, and if that is over `max_bytes`, cuts it into even pieces and encodes each of those.
// `expected_bytes` is a piece's share of its parent's size. A piece that is half as large again still carries
// its parent's values, and is compacted.
absl::Status EncodeSplitting(const arrow::RecordBatch& batch, size_t max_bytes, size_t expected_bytes,
                             std::vector<Chunk>& chunks) {
  const int64_t rows = batch.num_rows();
  int64_t pieces = (rows - 1) / columnar::kMaxChunkRows + 1;
  size_t size = 0;
  if (pieces == 1) {
    HEADRACE_ASSIGN_OR_RETURN(Chunk chunk, EncodeWhole(batch));
    size = chunk.size();
    if (size > max_bytes && (rows == 1 || size / 3 > expected_bytes / 2)) {
      HEADRACE_ASSIGN_OR_RETURN(const auto compact, FromArrow(Compact(batch)));
      HEADRACE_ASSIGN_OR_RETURN(chunk, EncodeWhole(*compact));
      size = chunk.size();
    }
    if (size <= max_bytes) {
      chunks.push_back(std::move(chunk));
      return absl::OkStatus();
    }
    if (rows == 1) {
      return RefusedError(absl::StrCat("a single row of ", ByteSize(size), " is larger than the limit of ",
                                       ByteSize(max_bytes), " for a chunk; raise the memory limits"));
    }
    // Leave an eighth to spare, so that rows of uneven size seldom need a second split.
    pieces = std::min<int64_t>(rows, (size + size / 8) / std::max<size_t>(max_bytes, 1) + 1);
  }
  int64_t step = (rows - 1) / pieces + 1;
  if (step > 64) step &= ~int64_t{7};  // Bitmaps are copied unless they are cut at a byte.
  for (int64_t start = 0; start < rows; start += step) {
    HEADRACE_RETURN_IF_ERROR(EncodeSplitting(*batch.Slice(start, step), max_bytes, size / pieces, chunks));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> EncodeSchema(const arrow::Schema& schema) {
  HEADRACE_ASSIGN_OR_RETURN(const auto buffer, FromArrow(arrow::ipc::SerializeSchema(schema)));
  return buffer->ToString();
}

absl::Status SetSchema(LoadSpec& spec, const arrow::Schema& schema) {
  HEADRACE_ASSIGN_OR_RETURN(spec.schema, EncodeSchema(schema));
  spec.format = kArrowFormat;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk>> EncodeChunks(const arrow::RecordBatch& batch, size_t max_bytes) {
  std::vector<Chunk> chunks;
  if (batch.num_rows() == 0) return chunks;
  // RecordBatch::Make does not check that the columns have the schema's types. The signature comes from the
  // schema, so the receiver would misread such a column without noticing.
  for (int i = 0; i < batch.num_columns(); ++i) {
    const arrow::Field& field = *batch.schema()->field(i);
    const auto& type = batch.column_data()[i]->type;
    if (type != field.type() && !type->Equals(*field.type())) {
      return RefusedError(absl::StrCat("column ", Quoted(field.name()), " holds ",
                                       Printable(type->ToString()), ", but its schema says ",
                                       Printable(field.type()->ToString())));
    }
  }
  HEADRACE_RETURN_IF_ERROR(EncodeSplitting(batch, max_bytes, SIZE_MAX, chunks));
  return chunks;
}

}  // namespace headrace
