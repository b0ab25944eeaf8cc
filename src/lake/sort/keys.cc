#include "lake/sort/keys.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

namespace headrace::lake {
namespace {

using arrow::ArrayData;
using arrow::Type;

// A key is its parts, one after the other. Each part is one of these marks, and then the value in bytes that
// compare as the values do: big-endian, with the sign bit flipped, and with all bits flipped if it descends.
constexpr char kNullBefore = 0, kPresent = 1, kNullAfter = 2;

bool IsPresentAt(const ArrayData& data, int64_t row) {
  return data.buffers[0] == nullptr || arrow::bit_util::GetBit(data.buffers[0]->data(), data.offset + row);
}

std::string_view StringAt(const ArrayData& data, int64_t row) {
  const int32_t* offsets = data.GetValues<int32_t>(1) + row;
  if (!IsPresentAt(data, row) || offsets[0] == offsets[1]) return "";
  return {data.GetValues<char>(2, offsets[0]), static_cast<size_t>(offsets[1] - offsets[0])};
}

bool HasZeroByte(const ArrayData& data) {
  const int32_t* offsets = data.GetValues<int32_t>(1);
  const size_t size = data.length == 0 ? 0 : offsets[data.length] - offsets[0];
  return size > 0 && std::memchr(data.GetValues<char>(2, offsets[0]), 0, size) != nullptr;
}

template <typename Bits>
Bits BigEndian(Bits bits) {
  if constexpr (sizeof bits == 16) {
    return Bits{__builtin_bswap64(static_cast<uint64_t>(bits))} << 64 |
           __builtin_bswap64(static_cast<uint64_t>(bits >> 64));
  } else {
    return static_cast<Bits>(__builtin_bswap64(bits) >> (64 - 8 * sizeof bits));
  }
}

template <typename Bits>
constexpr Bits kTopBit = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));

// Appends one column's part to the key of every row. A row's cursor is where its key ends so far.
class PartWriter {
 public:
  PartWriter(const ArrayData& data, const KeyPart& part, char* keys, std::span<uint32_t> cursors)
      : data_(data), part_(part), keys_(keys), cursors_(cursors) {}

  void Write() {
    switch (data_.type->storage_id()) {
      case Type::BOOL:
        return Fixed<uint8_t>([&](int64_t row) {
          return arrow::bit_util::GetBit(data_.buffers[1]->data(), data_.offset + row);
        });
      case Type::FLOAT:
        return Reals<float, uint32_t>();
      case Type::DOUBLE:
        return Reals<double, uint64_t>();
      case Type::STRING:
      case Type::BINARY:
        return Strings();
      case Type::FIXED_SIZE_BINARY:
        return Fixed<__uint128_t>([&](int64_t row) { return BigEndian(Raw<__uint128_t>(row)); });
      case Type::INTERVAL_MONTH_DAY_NANO:
        return Fixed<__uint128_t>([&](int64_t row) {
          const auto value = Raw<arrow::MonthDayNanoIntervalType::MonthDayNanos>(row);
          const __int128_t days = __int128_t{value.months} * 30 + value.days;
          return static_cast<__uint128_t>(days * 86'400'000'000'000 + value.nanoseconds) ^
                 kTopBit<__uint128_t>;
        });
      default:
        break;
    }
    switch (data_.type->byte_width()) {
      case 1:
        return Integers<uint8_t>();
      case 2:
        return Integers<uint16_t>();
      case 4:
        return Integers<uint32_t>();
      case 8:
        return Integers<uint64_t>();
      default:
        return Integers<__uint128_t>();
    }
  }

 private:
  template <typename T>
  T Raw(int64_t row) const {
    return LoadRaw<T>(data_.buffers[1]->data() + (data_.offset + row) * sizeof(T));
  }

  char Mark(bool present) const {
    if (present) return kPresent;
    return part_.nulls_first ? kNullBefore : kNullAfter;
  }

  // `rank` gives each value as an unsigned number of the same order.
  template <typename Bits, typename Rank>
  void Fixed(Rank rank) {
    const Bits flip = part_.descending ? static_cast<Bits>(~Bits{0}) : 0;
    // Copy the members to locals. A store through a char pointer may alias them, so the compiler would
    // otherwise load them again for each row.
    const bool has_nulls = data_.MayHaveNulls();
    const std::span<uint32_t> cursors = cursors_.first(data_.length);
    char* const keys = keys_;
    for (int64_t row = 0; row < std::ssize(cursors); ++row) {
      char* out = keys + cursors[row];
      cursors[row] += 1 + sizeof(Bits);
      const bool present = !has_nulls || IsPresentAt(data_, row);
      *out = Mark(present);
      SaveRaw(present ? BigEndian(static_cast<Bits>(static_cast<Bits>(rank(row)) ^ flip)) : Bits{0}, out + 1);
    }
  }

  template <typename Bits>
  void Integers() {
    const Bits sign = arrow::is_unsigned_integer(data_.type->id()) ? 0 : kTopBit<Bits>;
    const char* values = data_.GetValues<char>(1, data_.offset * sizeof(Bits));
    Fixed<Bits>([=](int64_t row) { return LoadRaw<Bits>(values + row * sizeof(Bits)) ^ sign; });
  }

  template <typename Real, typename Bits>
  void Reals() {
    Fixed<Bits>([&](int64_t row) {
      const Real value = Raw<Real>(row);
      if (std::isnan(value)) return ~Bits{0};
      const auto bits = std::bit_cast<Bits>(value == 0 ? Real{0} : value);
      return value < 0 ? ~bits : bits | kTopBit<Bits>;
    });
  }

  // Two zero bytes end a string, and a zero inside it is written as zero, one. So a string sorts before any
  // longer one that starts with it.
  void Strings() {
    const char flip = part_.descending ? '\xff' : '\0';
    for (int64_t row = 0; row < data_.length; ++row) {
      char* out = keys_ + cursors_[row];
      *out++ = Mark(IsPresentAt(data_, row));
      for (const char byte : StringAt(data_, row)) {
        *out++ = static_cast<char>(byte ^ flip);
        if (byte == 0) *out++ = static_cast<char>(1 ^ flip);
      }
      out[0] = out[1] = flip;
      cursors_[row] = static_cast<uint32_t>(out + 2 - keys_);
    }
  }

  const ArrayData& data_;
  const KeyPart part_;
  char* const keys_;
  const std::span<uint32_t> cursors_;
};

}  // namespace

absl::StatusOr<Keys> Keys::Encode(const arrow::RecordBatch& batch, std::span<const KeyPart> parts) {
  Keys keys;
  keys.size_ = static_cast<uint32_t>(batch.num_rows());
  std::vector<uint32_t> cursors(keys.size_ + 1);  // At first, the bytes that each row's strings take.
  bool varies = false;
  uint64_t total = 0;
  for (const KeyPart& part : parts) {
    const ArrayData& data = *batch.column_data()[part.column];
    if (!arrow::is_binary_like(data.type->storage_id())) {
      keys.stride_ += 1 + std::max(data.type->bit_width() / 8, 1);
      continue;
    }
    varies = true;
    keys.stride_ += 3;
    const bool has_zeros = HasZeroByte(data);
    for (uint32_t row = 0; row < keys.size_; ++row) {
      const std::string_view text = StringAt(data, row);
      const size_t size = text.size() + (has_zeros ? std::ranges::count(text, '\0') : 0);
      cursors[row] += size;
      total += size;
    }
  }
  total += keys.stride_ * keys.size_;
  if (total > std::numeric_limits<uint32_t>::max()) {
    return absl::ResourceExhaustedError("the sort keys of one batch of rows take more than 4 GiB");
  }
  uint32_t start = 0;
  for (uint32_t& cursor : cursors) start += std::exchange(cursor, start) + keys.stride_;
  if (varies) keys.starts_ = cursors;
  char* out = keys.bytes_.Extend(total);
  for (const KeyPart& part : parts) PartWriter(*batch.column_data()[part.column], part, out, cursors).Write();
  return keys;
}

}  // namespace headrace::lake
