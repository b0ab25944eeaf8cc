#include "columnar/tiny_encoder.h"

#include <cstring>
#include <utility>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "columnar/chunk_layout.h"
#include "columnar/flat_head.h"

namespace headrace::columnar {
namespace {

constexpr size_t kTinyChunkBytes = 2048;
constexpr int64_t kTinyRows = 64;

}  // namespace

std::optional<Chunk> EncodeIfTiny(const arrow::RecordBatch& batch) {
  const int64_t rows = batch.num_rows();
  const arrow::ArrayDataVector& columns = batch.column_data();
  if (rows > kTinyRows) return std::nullopt;
  uint32_t buffers = 0;
  for (const auto& column : columns) {
    const arrow::Type::type id = column->type->id();
    const bool strings = arrow::is_binary_like(id);
    if ((!strings && !arrow::is_primitive(id) && !arrow::is_fixed_size_binary(id)) || column->offset != 0 ||
        column->length != rows || column->buffers.size() != (strings ? 3 : 2)) {
      return std::nullopt;
    }
    buffers += column->buffers.size();
  }
  // Each node and each buffer is described by two numbers.
  size_t node_at = sizeof(FlatHead);
  size_t buffer_at = node_at + 16 * columns.size() + 8;
  const size_t body_start = buffer_at + 16 * buffers;
  if (body_start > kTinyChunkBytes) return std::nullopt;

  char bytes[kTinyChunkBytes];
  size_t used = body_start;
  const auto put = [&](size_t& at, int64_t first, int64_t second) {
    const int64_t pair[] = {first, second};
    std::memcpy(bytes + std::exchange(at, at + sizeof pair), pair, sizeof pair);
  };
  const auto copy = [&](const std::shared_ptr<arrow::Buffer>& buffer, int64_t size) {
    if (size < 0 || std::cmp_greater(size, kTinyChunkBytes - used)) return false;
    put(buffer_at, static_cast<int64_t>(used - body_start), size);
    if (size == 0) return true;
    if (buffer == nullptr || !buffer->is_cpu() || buffer->size() < size) return false;
    const size_t padded = (size + 7) & ~size_t{7};
    std::memset(bytes + used + padded - 8, 0, 8);
    std::memcpy(bytes + std::exchange(used, used + padded), buffer->data(), size);
    return true;
  };
  const uint32_t before_buffers[] = {0, buffers};
  std::memcpy(bytes + buffer_at - 8, before_buffers, 8);
  for (const auto& column : columns) {
    const auto& parts = column->buffers;
    if (parts[0] != nullptr && !parts[0]->is_cpu()) return std::nullopt;
    const int64_t nulls = column->GetNullCount();
    put(node_at, rows, nulls);
    if (!copy(parts[0], nulls > 0 ? (rows + 7) / 8 : 0)) return std::nullopt;
    if (parts.size() == 2) {
      if (!copy(parts[1], (rows * column->type->bit_width() + 7) / 8)) return std::nullopt;
      continue;
    }
    int32_t ends[kTinyRows + 1];
    if (!copy(parts[1], 4 * (rows + 1))) return std::nullopt;
    std::memcpy(ends, parts[1]->data(), 4 * (rows + 1));
    if (ends[0] != 0 || !copy(parts[2], ends[rows])) return std::nullopt;
  }
  const FlatHead head{.signature = Signature(*batch.schema()),
                      .metadata_bytes = static_cast<uint32_t>(body_start - 8 - kMessagePrefixBytes),
                      .body_bytes = static_cast<int64_t>(used - body_start),
                      .rows = rows,
                      .to_buffers = static_cast<uint32_t>(12 + 16 * columns.size()),
                      .nodes = static_cast<uint32_t>(columns.size())};
  std::memcpy(bytes, &head, sizeof head);
  return Chunk::FromString(rows, std::string(bytes, used));
}

}  // namespace headrace::columnar
