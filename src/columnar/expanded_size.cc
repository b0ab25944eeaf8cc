#include "columnar/expanded_size.h"

#include <algorithm>

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/ree_util.h>

#include "types/logical_type.h"

namespace headrace {
namespace {

using arrow::Type;

// An offset, a length or an index that is known not to be negative.
int64_t IntegerAt(const arrow::ArrayData& data, int buffer, int width, int64_t row) {
  switch (width) {
    case 1:
      return data.GetValues<uint8_t>(buffer)[row];
    case 2:
      return data.GetValues<uint16_t>(buffer)[row];
    case 4:
      return data.GetValues<uint32_t>(buffer)[row];
    default:
      return data.GetValues<int64_t>(buffer)[row];
  }
}

int64_t SizeOfRuns(const arrow::ArrayData& data, int64_t offset, int64_t count, int64_t limit) {
  const arrow::ArrayData& ends = *data.child_data[0];
  int64_t run = arrow::ree_util::FindPhysicalIndex(arrow::ArraySpan(data), offset, data.offset);
  const int64_t last = data.offset + offset + count;
  int64_t size = 0;
  for (int64_t row = last - count; row < last && size <= limit; ++run) {
    const int64_t end = std::min(last, IntegerAt(ends, 1, ends.type->byte_width(), run));
    size += (end - row) * (8 + std::min(limit, ExpandedSize(*data.child_data[1], run, 1, limit)));
    row = end;
  }
  return size;
}

}  // namespace

int64_t ExpandedSize(const arrow::ArrayData& data, int64_t offset, int64_t count, int64_t limit) {
  if (count == 0 || count > limit) return count == 0 ? 0 : limit + 1;
  const arrow::DataType& type = StorageOf(*data.type);
  const Type::type id = type.id();
  const int width = arrow::offset_bit_width(id) / 8;
  const auto sum_rows = [&](auto size_of_row) {
    const uint8_t* valid = data.buffers[0] ? data.buffers[0]->data() : nullptr;
    int64_t size = 4 * count;
    for (int64_t row = offset; row < offset + count && size <= limit; ++row) {
      if (valid == nullptr || arrow::bit_util::GetBit(valid, data.offset + row)) size += size_of_row(row);
    }
    return size;
  };
  if (arrow::is_base_binary_like(id) || arrow::is_var_length_list(id)) {
    const int64_t first = IntegerAt(data, 1, width, offset);
    const int64_t length = IntegerAt(data, 1, width, offset + count) - first;
    return 4 * count +
           (data.child_data.empty() ? length : ExpandedSize(*data.child_data[0], first, length, limit));
  }
  switch (id) {
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW:
      return sum_rows(
          [&](int64_t row) { return data.GetValues<arrow::BinaryViewType::c_type>(1)[row].size(); });
    case Type::LIST_VIEW:
    case Type::LARGE_LIST_VIEW:
      return sum_rows([&](int64_t row) {
        return ExpandedSize(*data.child_data[0], IntegerAt(data, 1, width, row),
                            IntegerAt(data, 2, width, row), limit);
      });
    case Type::FIXED_SIZE_LIST: {
      const int64_t length = static_cast<const arrow::FixedSizeListType&>(type).list_size();
      return 4 * count +
             ExpandedSize(*data.child_data[0], (data.offset + offset) * length, count * length, limit);
    }
    case Type::STRUCT: {
      int64_t size = count;
      for (const auto& child : data.child_data) {
        if (size <= limit) size += ExpandedSize(*child, data.offset + offset, count, limit);
      }
      return size;
    }
    case Type::DICTIONARY: {
      const int index_width = type.byte_width();
      return sum_rows([&](int64_t row) {
        return ExpandedSize(*data.dictionary, IntegerAt(data, 1, index_width, row), 1, limit);
      });
    }
    case Type::RUN_END_ENCODED:
      return SizeOfRuns(data, offset, count, limit);
    case Type::NA:
      return 8 * count;
    case Type::BOOL:
      return count;
    default:
      return count * std::max(4, type.byte_width());  // Parquet has no narrower integer.
  }
}

size_t CountArrays(const arrow::FieldVector& fields) {
  size_t count = fields.size();
  for (const auto& field : fields) count += CountArrays(DecodedType(field->type())->fields());
  return count;
}

}  // namespace headrace
