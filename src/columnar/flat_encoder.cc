#include "columnar/flat_encoder.h"

#include <cstring>
#include <forward_list>
#include <utility>

#include <arrow/c/abi.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "columnar/flat_head.h"

namespace headrace::columnar {
namespace {

// Fewer are better copied into one piece.
constexpr int64_t kFewestFlatRows = 65;

// What the chunk's ranges point into.
struct FlatParts {
  FlatParts() = default;
  FlatParts(const FlatParts&) = delete;
  FlatParts& operator=(const FlatParts&) = delete;
  ~FlatParts() {
    if (array.release != nullptr) array.release(&array);
  }

  ArrowArray array{};
  std::string head;
  std::forward_list<std::string> offsets;  // Of slices, which must start again from zero.
};

class FlatWriter {
 public:
  FlatWriter(int64_t rows, size_t columns, size_t buffers, size_t max_bytes)
      : rows_(rows), columns_(columns), buffer_at_(node_at_ + 16 * columns + 8), max_bytes_(max_bytes) {
    parts_->head.resize(buffer_at_ + 16 * buffers);
    const auto count = static_cast<uint32_t>(buffers);
    std::memcpy(&parts_->head[buffer_at_ - sizeof count], &count, sizeof count);
    ranges_.reserve(1 + buffers + columns);
    ranges_.emplace_back(parts_->head);
  }

  bool AddColumn(const ArrowArray& column, const arrow::DataType& type) {
    const int64_t nulls = column.buffers[0] == nullptr ? 0 : column.null_count;
    if (nulls < 0 || column.length != rows_ || column.offset < 0) return false;
    Put(node_at_, rows_, nulls);
    if (!(nulls > 0 ? AddValues(column.buffers[0], column.offset, 1) : AddBuffer(nullptr, 0, 0)))
      return false;
    if (arrow::is_binary_like(type.id())) return AddStrings<int32_t>(column);
    if (arrow::is_large_binary_like(type.id())) return AddStrings<int64_t>(column);
    return AddValues(column.buffers[1], column.offset, type.bit_width());
  }

  Chunk Finish(ArrowArray& array, uint64_t signature) {
    const FlatHead head{
        .signature = signature,
        .metadata_bytes = static_cast<uint32_t>(parts_->head.size() - 8 - kMessagePrefixBytes),
        .body_bytes = body_bytes_,
        .rows = rows_,
        .to_buffers = static_cast<uint32_t>(12 + 16 * columns_),
        .nodes = static_cast<uint32_t>(columns_)};
    std::memcpy(parts_->head.data(), &head, sizeof head);
    parts_->array = array;
    array.release = nullptr;
    return {static_cast<uint64_t>(rows_), std::move(ranges_), std::move(parts_)};
  }

 private:
  // Each node and each buffer is described by two numbers.
  void Put(size_t& at, int64_t first, int64_t second) {
    const int64_t pair[] = {first, second};
    std::memcpy(&parts_->head[std::exchange(at, at + sizeof pair)], pair, sizeof pair);
  }

  bool AddBuffer(const void* buffer, int64_t start, int64_t size) {
    static constexpr char kPadding[8] = {};
    Put(buffer_at_, body_bytes_, size);
    if (size == 0) return true;
    if (buffer == nullptr || std::cmp_greater(size, max_bytes_)) return false;
    ranges_.emplace_back(static_cast<const char*>(buffer) + start, size);
    const int64_t padding = -size & 7;
    if (padding > 0) ranges_.emplace_back(kPadding, padding);
    body_bytes_ += size + padding;
    return parts_->head.size() + body_bytes_ <= max_bytes_;
  }

  bool AddValues(const void* buffer, int64_t offset, int64_t bits) {
    return offset * bits % 8 == 0 && AddBuffer(buffer, offset * bits / 8, (rows_ * bits + 7) / 8);
  }

  template <typename Offset>
  bool AddStrings(const ArrowArray& column) {
    const size_t size = sizeof(Offset) * (rows_ + 1);
    if (column.buffers[1] == nullptr || size > max_bytes_) return false;
    const char* offsets = static_cast<const char*>(column.buffers[1]) + sizeof(Offset) * column.offset;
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
    return AddBuffer(offsets, 0, size) && AddBuffer(column.buffers[2], first, last - first);
  }

  const int64_t rows_;
  const size_t columns_;
  size_t node_at_ = sizeof(FlatHead);
  size_t buffer_at_;
  const size_t max_bytes_;
  int64_t body_bytes_ = 0;
  std::vector<std::string_view> ranges_;
  std::shared_ptr<FlatParts> parts_ = std::make_shared<FlatParts>();
};

}  // namespace

std::optional<Chunk> EncodeIfFlat(ArrowArray& array, const arrow::Schema& schema, size_t max_bytes) {
  if (array.release == nullptr || array.length < kFewestFlatRows || array.length > kMaxChunkRows ||
      array.offset != 0 || array.null_count != 0 || array.n_children != schema.num_fields() ||
      array.n_children == 0) {
    return std::nullopt;
  }
  size_t buffers = 0;
  for (int i = 0; i < schema.num_fields(); ++i) {
    const arrow::Type::type id = schema.field(i)->type()->id();
    const bool strings = arrow::is_base_binary_like(id);
    const ArrowArray& column = *array.children[i];
    if ((!strings && !arrow::is_primitive(id) && !arrow::is_fixed_size_binary(id)) ||
        column.n_buffers != (strings ? 3 : 2) || column.n_children != 0 || column.dictionary != nullptr) {
      return std::nullopt;
    }
    buffers += column.n_buffers;
  }
  FlatWriter writer(array.length, schema.num_fields(), buffers, max_bytes);
  for (int i = 0; i < schema.num_fields(); ++i) {
    if (!writer.AddColumn(*array.children[i], *schema.field(i)->type())) return std::nullopt;
  }
  return writer.Finish(array, Signature(schema));
}

}  // namespace headrace::columnar
