#include "lake/schema/bucket_hash.h"

#include <bit>
#include <cmath>
#include <limits>
#include <string>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>

#include "lake/bytes.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// MurmurHash3 for x86, of 32 bits, with the seed 0.
uint32_t Murmur(std::string_view bytes) {
  const auto scramble = [](uint32_t word) { return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593; };
  const auto size = static_cast<uint32_t>(bytes.size());
  uint32_t hash = 0;
  for (; bytes.size() >= 4; bytes.remove_prefix(4))
    hash = std::rotl(hash ^ scramble(LoadRaw<uint32_t>(&bytes[0])), 13) * 5 + 0xe6546b64;
  uint32_t tail = 0;
  for (size_t i = 0; i < bytes.size(); ++i) tail |= uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  hash ^= scramble(tail) ^ size;
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

uint32_t MurmurOfInteger(int64_t number) {
  return Murmur({reinterpret_cast<const char*>(&number), sizeof number});
}

// All NaNs are one key, and so are 0 and -0. Each such group must get one hash.
uint32_t MurmurOfReal(double number) {
  if (std::isnan(number)) number = std::numeric_limits<double>::quiet_NaN();
  return MurmurOfInteger(number == 0 ? 0 : std::bit_cast<int64_t>(number));
}

template <typename Hash>
std::vector<uint32_t> HashEachValue(const arrow::Array& values, Hash hash) {
  std::vector<uint32_t> hashes(values.length());
  const bool has_nulls = values.null_count() > 0;
  for (int64_t row = 0; row < values.length(); ++row) {
    if (!has_nulls || values.IsValid(row)) hashes[row] = hash(row);
  }
  return hashes;
}

// Takes the low `T` of each value.
template <typename T>
std::vector<uint32_t> HashEachNumber(const arrow::Array& values) {
  const int64_t width = values.type()->byte_width();
  const auto* bytes = values.data()->GetValues<char>(1, values.offset() * width);
  return HashEachValue(values, [&](int64_t row) {
    if constexpr (std::is_floating_point_v<T>) {
      return MurmurOfReal(LoadRaw<T>(bytes + row * width));
    } else {
      return MurmurOfInteger(LoadRaw<T>(bytes + row * width));
    }
  });
}

}  // namespace

std::vector<uint32_t> BucketHashes(const arrow::Array& values) {
  const arrow::ArrayData& data = *values.data();
  switch (values.type_id()) {
    case arrow::Type::BOOL:
      return HashEachValue(values, [&](int64_t row) {
        return MurmurOfInteger(arrow::bit_util::GetBit(data.buffers[1]->data(), data.offset + row) ? 1 : 0);
      });
    case arrow::Type::INT8:
      return HashEachNumber<int8_t>(values);
    case arrow::Type::INT16:
      return HashEachNumber<int16_t>(values);
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return HashEachNumber<int32_t>(values);
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
    case arrow::Type::TIMESTAMP:
      return HashEachNumber<int64_t>(values);
    case arrow::Type::FLOAT:
      return HashEachNumber<float>(values);
    case arrow::Type::DOUBLE:
      return HashEachNumber<double>(values);
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return HashEachValue(values, [&](int64_t row) {
        const int32_t* offsets = data.GetValues<int32_t>(1) + row;
        return Murmur({data.GetValues<char>(2, offsets[0]), static_cast<size_t>(offsets[1] - offsets[0])});
      });
    case arrow::Type::DECIMAL128:
      if (static_cast<const arrow::DecimalType&>(*data.type).precision() <= 18)
        return HashEachNumber<int64_t>(values);
      break;
    default:
      break;
  }
  // DuckDB formats a decimal without whole digits as .5, and not as 0.5.
  const auto* decimal = dynamic_cast<const arrow::DecimalType*>(data.type.get());
  const bool lacks_whole_digits = decimal != nullptr && decimal->precision() == decimal->scale();
  std::string text;
  return HashEachValue(values, [&](int64_t row) {
    text.clear();
    AppendText(values, row, text);
    if (lacks_whole_digits) text.erase(text.find('0'), 1);
    return Murmur(text);
  });
}

}  // namespace headrace::lake
