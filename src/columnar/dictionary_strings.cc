#include "columnar/dictionary_strings.h"

#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/util/bitmap_ops.h>

namespace headrace {

arrow::Result<std::shared_ptr<arrow::Array>> LookUpStrings(const arrow::DictionaryArray& coded) {
  constexpr int32_t kShort = 32;  // A copy of a constant size needs no call.
  const auto& dictionary = static_cast<const arrow::BinaryArray&>(*coded.dictionary());
  const auto null = static_cast<uint32_t>(dictionary.length());
  std::string values;
  std::vector<int32_t> starts = {0};
  for (uint32_t i = 0; i < null; ++i)
    starts.push_back(static_cast<int32_t>(values.append(dictionary.GetView(i)).size()));
  starts.push_back(starts.back());
  values.append(kShort, '\0');

  const int64_t rows = coded.length();
  const auto* const indexes = coded.indices()->data()->GetValues<uint32_t>(1);
  const uint8_t* const valid = coded.null_count() > 0 ? coded.null_bitmap_data() : nullptr;
  const int64_t first = coded.offset();
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> offsets, arrow::AllocateBuffer(4 * (rows + 1)));
  auto* const ends = offsets->mutable_data_as<int32_t>();
  int64_t size = 0;
  // The first pass adds up the size, and leaves each row's dictionary index where its offset will go.
  for (int64_t row = 0; row < rows; ++row) {
    const bool present = valid == nullptr || arrow::bit_util::GetBit(valid, first + row);
    if (present && indexes[row] >= null)
      return arrow::Status::Invalid("an index lies outside its dictionary");
    const uint32_t entry = present ? indexes[row] : null;
    ends[row + 1] = static_cast<int32_t>(entry);
    size += starts[entry + 1] - starts[entry];
  }
  if (size > std::numeric_limits<int32_t>::max()) {
    return arrow::Status::CapacityError("a batch of strings is over the limit of 2 GiB");
  }

  ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> bytes, arrow::AllocateBuffer(size + kShort));
  uint8_t* const out = bytes->mutable_data();
  int32_t end = ends[0] = 0;
  for (int64_t row = 1; row <= rows; ++row) {
    const int32_t start = starts[ends[row]];
    const int32_t length = starts[ends[row] + 1] - start;
    length <= kShort ? std::memcpy(out + end, &values[start], kShort)
                     : std::memcpy(out + end, &values[start], length);
    ends[row] = end += length;
  }
  std::shared_ptr<arrow::Buffer> validity;
  if (valid != nullptr) {
    ARROW_ASSIGN_OR_RAISE(validity,
                          arrow::internal::CopyBitmap(arrow::default_memory_pool(), valid, first, rows));
  }
  return arrow::MakeArray(arrow::ArrayData::Make(
      dictionary.type(), rows, {std::move(validity), std::move(offsets), arrow::SliceBuffer(bytes, 0, size)},
      coded.null_count()));
}

}  // namespace headrace
