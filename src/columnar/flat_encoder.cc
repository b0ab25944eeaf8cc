#include "columnar/flat_encoder.h"

#include <cstdint>
#include <cstring>
#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/c/abi.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "columnar/chunk_layout.h"

namespace headrace::columnar {
namespace {

constexpr int64_t kMaxTinyRows = 64;
constexpr size_t kMaxTinyBytes = 2048;

// The fixed start of a chunk: the FlatBuffers tables Message and RecordBatch of Arrow's Message.fbs. Before
// each table comes its vtable, here called its layout: its own size, the table's, and the offset of each
// field. Two vectors follow this head, with a node for each column and then an entry for each buffer.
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

// A node is a length and a count of NULLs. A buffer's entry is an offset in the body and a size.
constexpr size_t kEntryBytes = 16;

struct SourceBuffer {
  const void* data = nullptr;
  int64_t size = INT64_MAX;  // The C Data Interface does not tell.
};

struct FlatColumn {
  int64_t offset = 0;
  int64_t nulls = 0;
  SourceBuffer buffers[3];  // The validity, and then the values, or the offsets and the bytes.
};

// How many buffers a column of this type has, or zero if FlatWriter cannot write it.
int BufferCountIfFlat(const arrow::DataType& type) {
  if (arrow::is_base_binary_like(type.id())) return 3;
  return arrow::is_primitive(type.id()) || arrow::is_fixed_size_binary(type.id()) ? 2 : 0;
}

// What a chunk's ranges point into.
struct FlatParts {
  FlatParts() = default;
  FlatParts(const FlatParts&) = delete;
  FlatParts& operator=(const FlatParts&) = delete;
  ~FlatParts() {
    if (array.release != nullptr) array.release(&array);
  }

  ArrowArray array{};
  std::string head;                        // The metadata, and after it any buffers that were copied.
  std::forward_list<std::string> offsets;  // Of sliced strings, which must start again from zero.
};

// Lays out one chunk. Call AddColumn for each column in order, and then Finish. If AddColumn returns false,
// drop the writer and leave the batch to Arrow's.
class FlatWriter {
 public:
  // With `copies` the buffers are copied. Without it the chunk points to them.
  FlatWriter(const arrow::Schema& schema, int64_t rows, size_t max_bytes, bool copies)
      : schema_(schema), rows_(rows), max_bytes_(max_bytes), copies_(copies) {
    uint32_t buffers = 0;
    for (const auto& field : schema.fields()) buffers += BufferCountIfFlat(*field->type());
    // The vector of buffers starts with four bytes of padding and four of its length.
    buffer_at_ = node_at_ + kEntryBytes * schema.num_fields() + 8;
    head_bytes_ = buffer_at_ + kEntryBytes * buffers;
    parts_->head.reserve(head_bytes_ + (copies ? 16 * buffers : 0));
    parts_->head.resize(head_bytes_);
    std::memcpy(&parts_->head[buffer_at_ - sizeof buffers], &buffers, sizeof buffers);
    ranges_.reserve(copies ? 1 : 1 + buffers + schema.num_fields());
    ranges_.emplace_back();  // For the head, which may yet move.
  }

  bool AddColumn(const FlatColumn& column, const arrow::DataType& type) {
    if (column.nulls < 0 || column.offset < 0) return false;
    PutEntry(node_at_, rows_, column.nulls);
    const bool added =
        column.nulls > 0 ? AddValues(column.buffers[0], column.offset, 1) : AddBuffer({}, 0, 0);
    if (!added) return false;
    if (arrow::is_binary_like(type.id())) return AddStrings<int32_t>(column);
    if (arrow::is_large_binary_like(type.id())) return AddStrings<int64_t>(column);
    return AddValues(column.buffers[1], column.offset, type.bit_width());
  }

  // The chunk takes over `array`, which holds the buffers that were not copied.
  Chunk Finish(const ArrowArray& array = {}) {
    const auto columns = static_cast<uint32_t>(schema_.num_fields());
    const FlatHead head{.signature = Signature(schema_),
                        .metadata_bytes = static_cast<uint32_t>(head_bytes_ - 8 - kMessagePrefixBytes),
                        .body_bytes = body_bytes_,
                        .rows = rows_,
                        .to_buffers = static_cast<uint32_t>(12 + kEntryBytes * columns),
                        .nodes = columns};
    std::memcpy(parts_->head.data(), &head, sizeof head);
    parts_->array = array;
    ranges_[0] = parts_->head;
    return {static_cast<uint64_t>(rows_), std::move(ranges_), std::move(parts_)};
  }

 private:
  void PutEntry(size_t& at, int64_t first, int64_t second) {
    const int64_t entry[] = {first, second};
    std::memcpy(&parts_->head[at], entry, kEntryBytes);
    at += kEntryBytes;
  }

  bool AddBuffer(SourceBuffer buffer, int64_t start, int64_t size) {
    static constexpr char kPadding[8] = {};
    PutEntry(buffer_at_, body_bytes_, size);
    if (size == 0) return true;
    if (buffer.data == nullptr || size > buffer.size - start || std::cmp_greater(size, max_bytes_))
      return false;
    const int64_t padding = -size & 7;
    body_bytes_ += size + padding;
    if (head_bytes_ + body_bytes_ > max_bytes_) return false;
    const std::string_view bytes(static_cast<const char*>(buffer.data) + start, size);
    if (copies_) {
      parts_->head.append(bytes).append(kPadding, padding);
    } else {
      ranges_.push_back(bytes);
      if (padding > 0) ranges_.emplace_back(kPadding, padding);
    }
    return true;
  }

  // A bitmap that starts inside a byte would have to be shifted, which is left to Arrow.
  bool AddValues(SourceBuffer buffer, int64_t offset, int64_t bits) {
    return offset * bits % 8 == 0 && AddBuffer(buffer, offset * bits / 8, (rows_ * bits + 7) / 8);
  }

  template <typename Offset>
  bool AddStrings(const FlatColumn& column) {
    const int64_t start = int64_t{sizeof(Offset)} * column.offset;
    const int64_t size = int64_t{sizeof(Offset)} * (rows_ + 1);
    const SourceBuffer source = column.buffers[1];
    if (source.data == nullptr || size > source.size - start || std::cmp_greater(size, max_bytes_))
      return false;
    const char* offsets = static_cast<const char*>(source.data) + start;
    const auto at = [offsets](int64_t row) {
      std::make_unsigned_t<Offset> offset = 0;
      std::memcpy(&offset, offsets + sizeof offset * row, sizeof offset);
      return offset;
    };
    const auto first = static_cast<Offset>(at(0));
    const auto last = static_cast<Offset>(at(rows_));
    if (first < 0 || last < first) return false;
    if (first > 0) {
      char* const moved = parts_->offsets.emplace_front(size, '\0').data();
      for (int64_t row = 0; row <= rows_; ++row) {
        const auto offset = at(row) - at(0);
        std::memcpy(moved + sizeof offset * row, &offset, sizeof offset);
      }
      offsets = moved;
    }
    return AddBuffer({offsets}, 0, size) && AddBuffer(column.buffers[2], first, last - first);
  }

  const arrow::Schema& schema_;
  const int64_t rows_;
  const size_t max_bytes_;
  const bool copies_;
  size_t node_at_ = sizeof(FlatHead);  // Where in the head the next node goes, and the next buffer's entry.
  size_t buffer_at_ = 0;
  size_t head_bytes_ = 0;
  int64_t body_bytes_ = 0;
  std::vector<std::string_view> ranges_;
  std::shared_ptr<FlatParts> parts_ = std::make_shared<FlatParts>();
};

}  // namespace

std::optional<Chunk> EncodeIfTiny(const arrow::RecordBatch& batch) {
  if (batch.num_rows() > kMaxTinyRows) return std::nullopt;
  FlatWriter writer(*batch.schema(), batch.num_rows(), kMaxTinyBytes, /*copies=*/true);
  for (const auto& data : batch.column_data()) {
    const int buffers = BufferCountIfFlat(*data->type);
    if (buffers == 0 || std::ssize(data->buffers) != buffers || data->length != batch.num_rows())
      return std::nullopt;
    FlatColumn column = {.offset = data->offset};
    for (int i = 0; i < buffers; ++i) {
      const arrow::Buffer* buffer = data->buffers[i].get();
      if (buffer == nullptr) continue;
      if (!buffer->is_cpu()) return std::nullopt;
      column.buffers[i] = {buffer->data(), buffer->size()};
    }
    column.nulls = data->GetNullCount();
    if (!writer.AddColumn(column, *data->type)) return std::nullopt;
  }
  return writer.Finish();
}

std::optional<Chunk> EncodeIfFlat(ArrowArray& array, const arrow::Schema& schema, size_t max_bytes) {
  if (array.release == nullptr || array.length <= kMaxTinyRows || array.length > kMaxChunkRows ||
      array.offset != 0 || array.null_count != 0 || array.n_children != schema.num_fields() ||
      array.n_children == 0) {
    return std::nullopt;
  }
  FlatWriter writer(schema, array.length, max_bytes, /*copies=*/false);
  for (int i = 0; i < schema.num_fields(); ++i) {
    const arrow::DataType& type = *schema.field(i)->type();
    const ArrowArray& child = *array.children[i];
    const int buffers = BufferCountIfFlat(type);
    if (buffers == 0 || child.n_buffers != buffers || child.n_children != 0 || child.dictionary != nullptr ||
        child.length != array.length) {
      return std::nullopt;
    }
    FlatColumn column = {.offset = child.offset, .nulls = child.buffers[0] == nullptr ? 0 : child.null_count};
    for (int k = 0; k < buffers; ++k) column.buffers[k].data = child.buffers[k];
    if (!writer.AddColumn(column, type)) return std::nullopt;
  }
  Chunk chunk = writer.Finish(array);
  array.release = nullptr;
  return chunk;
}

}  // namespace headrace::columnar
