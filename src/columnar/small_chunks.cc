#include "columnar/small_chunks.h"

#include <cstring>
#include <optional>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "columnar/encoder.h"
#include "columnar/validate.h"
#include "encoder/message.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

constexpr size_t kSmallChunkBytes = 8192;
constexpr size_t kMaxRunOfChunks = 4096;

// Reads numbers from untrusted bytes. One that lies outside them reads as zero, and is remembered.
class BoundedBytes {
 public:
  explicit BoundedBytes(std::string_view bytes) : bytes_(bytes) {}
  bool failed() const { return failed_; }

  template <typename T>
  T At(int64_t position) {
    T value = 0;
    if (position < 0 || position + int64_t{sizeof value} > std::ssize(bytes_)) {
      failed_ = true;
    } else {
      std::memcpy(&value, bytes_.data() + position, sizeof value);
    }
    return value;
  }

  // FlatBuffers: where a field of a table lies, or -1 if it is absent; and where an offset points.
  int64_t Field(int64_t table, int index) {
    const int64_t layout = table - At<int32_t>(table);
    const int slot = 4 + 2 * index;
    const int offset = slot + 2 <= At<uint16_t>(layout) ? At<uint16_t>(layout + slot) : 0;
    return offset == 0 ? -1 : table + offset;
  }
  int64_t Follow(int64_t position) { return position + At<uint32_t>(position); }

 private:
  std::string_view bytes_;
  bool failed_ = false;
};

// One column of the joined batch, to which each chunk appends its rows.
struct GrowingColumn {
  static constexpr int kBits = 0;
  static constexpr int kVaries = -1;

  int width = 0;  // The bytes of one value, or one of the two constants.
  int64_t nulls = 0;
  std::vector<uint8_t> validity;
  std::vector<uint8_t> values;
  std::vector<int32_t> offsets;
};

// Appends `count` bits after the `at` that `out` has, and returns how many of them are zero. An empty `bits`
// stands for all ones.
int64_t AppendBits(std::string_view bits, int64_t count, int64_t at, std::vector<uint8_t>& out) {
  int64_t unset = 0;
  for (int64_t i = 0; i < count; ++i, ++at) {
    if (at % 8 == 0) out.push_back(0);
    const int bit = bits.empty() ? 1 : bits[i / 8] >> i % 8 & 1;
    out.back() |= bit << at % 8;
    unset += 1 - bit;
  }
  return unset;
}

bool AppendStrings(std::string_view offsets, std::string_view bytes, int64_t rows, GrowingColumn& column) {
  BoundedBytes ends(offsets);
  const auto first = ends.At<int32_t>(0);
  int32_t last = first;
  for (int64_t row = 1; row <= rows; ++row) {
    const auto end = ends.At<int32_t>(4 * row);
    if (first < 0 || end < last || end > std::ssize(bytes)) return false;
    column.offsets.push_back(static_cast<int32_t>(column.values.size()) + (end - first));
    last = end;
  }
  column.values.insert(column.values.end(), bytes.begin() + first, bytes.begin() + last);
  return !ends.failed();
}

// False for anything but a well-formed chunk of one uncompressed record batch. See Message.fbs in Arrow.
bool AppendChunk(const Chunk& chunk, uint64_t signature, int64_t rows_before,
                 std::vector<GrowingColumn>& columns) {
  constexpr int kMessageStart = 8 + encoder::kMessagePrefixBytes;
  const std::string_view bytes = chunk.ranges[0];
  BoundedBytes in(bytes);
  if (in.At<uint64_t>(0) != signature || in.At<uint32_t>(8) != encoder::kMessageMarker) return false;
  const int64_t body_start = kMessageStart + int64_t{in.At<uint32_t>(12)};
  const int64_t message = in.Follow(kMessageStart);
  const int64_t batch = in.Follow(in.Field(message, 2));
  const int64_t nodes = in.Follow(in.Field(batch, 1));
  const int64_t buffers = in.Follow(in.Field(batch, 2));
  const auto rows = in.At<int64_t>(in.Field(batch, 0));
  if (in.At<int16_t>(in.Field(message, 0)) != encoder::kMetadataVersion5 ||
      in.At<uint8_t>(in.Field(message, 1)) != encoder::kRecordBatchMessage ||
      body_start > std::ssize(bytes) ||
      in.At<int64_t>(in.Field(message, 3)) != std::ssize(bytes) - body_start || in.Field(batch, 3) >= 0 ||
      in.At<uint32_t>(nodes) != columns.size() || rows <= 0 || rows > 8 * std::ssize(bytes) ||
      std::cmp_not_equal(rows, chunk.rows) || in.failed()) {
    return false;
  }
  const std::string_view body = bytes.substr(body_start);
  int64_t taken = 0;
  bool outside = false;
  const auto next_buffer = [&] {
    const auto start = in.At<uint64_t>(buffers + 4 + 16 * taken);
    const auto size = in.At<uint64_t>(buffers + 12 + 16 * taken++);
    outside |= start > body.size() || size > body.size() - start;
    return outside ? std::string_view() : body.substr(start, size);
  };
  int64_t node = nodes + 4;
  for (GrowingColumn& column : columns) {
    const auto nulls = in.At<int64_t>(node + 8);
    const std::string_view validity = next_buffer();
    const std::string_view values = next_buffer();
    if (in.At<int64_t>(node) != rows || (nulls != 0 && 8 * std::ssize(validity) < rows)) return false;
    if (AppendBits(nulls == 0 ? std::string_view() : validity, rows, rows_before, column.validity) != nulls) {
      return false;
    }
    column.nulls += nulls;
    node += 16;
    if (column.width == GrowingColumn::kVaries) {
      if (!AppendStrings(values, next_buffer(), rows, column)) return false;
    } else if (column.width == GrowingColumn::kBits) {
      if (8 * std::ssize(values) < rows) return false;
      AppendBits(values, rows, rows_before, column.values);
    } else {
      if (std::ssize(values) < rows * column.width) return false;
      column.values.insert(column.values.end(), values.begin(), values.begin() + rows * column.width);
    }
  }
  return taken == in.At<uint32_t>(buffers) && !outside && !in.failed();
}

std::optional<int> PlainWidth(const arrow::DataType& type) {
  const arrow::Type::type id = type.id();
  if (id == arrow::Type::BOOL) return GrowingColumn::kBits;
  if (arrow::is_binary_like(id)) return GrowingColumn::kVaries;
  const bool fixed = arrow::is_primitive(id) || arrow::is_fixed_size_binary(id);
  return fixed && type.byte_width() > 0 ? std::optional(type.byte_width()) : std::nullopt;
}

// Null if any chunk is unusual or malformed. Arrow's reader then decodes them, and reports what is wrong.
std::shared_ptr<arrow::RecordBatch> JoinChunks(const std::shared_ptr<arrow::Schema>& schema,
                                               std::span<const Chunk> chunks) {
  std::vector<GrowingColumn> columns(schema->num_fields());
  for (int i = 0; i < schema->num_fields(); ++i) {
    const std::optional<int> width = PlainWidth(StorageOf(*schema->field(i)->type()));
    if (!width) return nullptr;
    columns[i].width = *width;
    columns[i].values.reserve(8 * chunks.size());
    if (*width == GrowingColumn::kVaries) columns[i].offsets.push_back(0);
  }
  const uint64_t signature = encoder::Signature(columnar::EncoderFieldsOf(schema->fields()));
  int64_t rows = 0;
  for (const Chunk& chunk : chunks) {
    if (!AppendChunk(chunk, signature, rows, columns)) return nullptr;
    rows += static_cast<int64_t>(chunk.rows);
  }
  arrow::ArrayDataVector arrays;
  for (GrowingColumn& column : columns) {
    arrow::BufferVector buffers = {column.nulls > 0 ? arrow::Buffer::FromVector(std::move(column.validity))
                                                    : nullptr};
    if (!column.offsets.empty()) buffers.push_back(arrow::Buffer::FromVector(std::move(column.offsets)));
    if (column.values.empty()) column.values.push_back(0);  // So that the buffer has an address.
    buffers.push_back(arrow::Buffer::FromVector(std::move(column.values)));
    arrays.push_back(arrow::ArrayData::Make(schema->field(static_cast<int>(arrays.size()))->type(), rows,
                                            std::move(buffers), column.nulls));
  }
  auto batch = arrow::RecordBatch::Make(schema, rows, std::move(arrays));
  return columnar::ValidateBatch(*batch).ok() ? batch : nullptr;
}

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<arrow::RecordBatch>>> DecodeTogether(
    const ChunkDecoder& decoder, std::span<const Chunk> chunks) {
  std::vector<std::shared_ptr<arrow::RecordBatch>> batches;
  while (!chunks.empty()) {
    size_t small = 0;
    while (small < std::min(chunks.size(), kMaxRunOfChunks) && chunks[small].ranges.size() == 1 &&
           chunks[small].ranges[0].size() <= kSmallChunkBytes) {
      ++small;
    }
    const std::span<const Chunk> run = chunks.first(std::max<size_t>(small, 1));
    chunks = chunks.subspan(run.size());
    if (auto joined = small > 0 ? JoinChunks(decoder.schema(), run) : nullptr) {
      batches.push_back(std::move(joined));
      continue;
    }
    for (const Chunk& chunk : run) {
      HEADRACE_ASSIGN_OR_RETURN(batches.emplace_back(), decoder.Decode(chunk));
    }
  }
  return batches;
}

}  // namespace headrace
