#include "lake/parquet/extremes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

using arrow::Type;

constexpr size_t kMaxBoundBytes = 256;
constexpr std::string_view kLastCharacter = "\xF4\x8F\xBF\xBF";

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

// The length of the longest prefix that can be a bound. Text is cut between characters, and before any NUL,
// which PostgreSQL cannot store.
size_t UsableLength(const std::string& value, bool is_text) {
  size_t length = std::min(value.size(), kMaxBoundBytes);
  if (!is_text) return length;
  while (length > 0 && length < value.size() && IsContinuation(value[length])) --length;
  return std::min(length, value.find('\0'));
}

// Something short that is above every value which starts with `prefix`.
std::optional<std::string> RoundUp(std::string prefix, bool is_text) {
  const bool is_below_last = is_text && !prefix.starts_with(kLastCharacter);
  while (!prefix.empty()) {
    const auto last = static_cast<unsigned char>(prefix.back());
    if (is_text ? last != 0x7f && last != 0xbf : last != 0xff) {
      ++prefix.back();
      return prefix;
    }
    while (is_text && prefix.size() > 1 && IsContinuation(prefix.back())) prefix.pop_back();
    prefix.pop_back();
  }
  return is_below_last ? std::optional(std::string(kLastCharacter)) : std::nullopt;
}

// A timestamp that DuckDB could not parse becomes infinity if `is_max`, and otherwise minus infinity.
std::string TimestampText(const arrow::TimestampType& type, int64_t stored, bool is_max) {
  constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  // DuckDB counts in microseconds or nanoseconds, and cannot parse the first and the last day that these
  // reach.
  const int64_t per_day = 86'400 * TicksPerSecond(std::max(type.unit(), arrow::TimeUnit::MICRO));
  const absl::int128 ticks = absl::int128(stored) * (type.unit() == arrow::TimeUnit::MILLI ? 1000 : 1);
  const absl::int128 size = ticks < 0 ? -ticks : ticks;
  if (size != kInfinity && size > kInfinity - per_day) return is_max ? "infinity" : "-infinity";
  std::string text;
  AppendTimestamp(type.unit() == arrow::TimeUnit::SECOND ? stored / 1'000'000 : stored, type, text);
  return text;
}

std::string IntegerText(const arrow::DataType& type, absl::int128 value, bool is_max) {
  std::string text;
  const auto ticks = static_cast<int64_t>(value);
  switch (type.id()) {
    case Type::DECIMAL128:
      AppendDecimal(absl::StrCat(value), static_cast<const arrow::DecimalType&>(type).scale(), text);
      return text;
    case Type::DATE32:
      AppendDate(std::max<int64_t>(ticks, -std::numeric_limits<int32_t>::max()), text);
      return text;
    case Type::TIME64:
      AppendTime(ticks, arrow::TimeUnit::MICRO, text);
      return text;
    case Type::TIMESTAMP:
      return TimestampText(static_cast<const arrow::TimestampType&>(type), ticks, is_max);
    default:
      return value == ticks ? absl::StrCat(ticks) : absl::StrCat(value);  // Printing 128 bits is slow.
  }
}

}  // namespace

void Extremes::Include(const Value& low, const Value& high) {
  if (!min_ || low < *min_) min_ = low;
  if (!max_ || *max_ < high) max_ = high;
}

template <typename T>
void Extremes::AddNumbers(std::string_view plain) {
  using Limits = std::numeric_limits<T>;
  T low = Limits::has_infinity ? Limits::infinity() : Limits::max();
  T high = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  bool nan = false;
  for (size_t at = 0; at < plain.size(); at += sizeof(T)) {
    const T value = LoadRaw<T>(plain.data() + at);
    low = value < low ? value : low;
    high = value > high ? value : high;
    if constexpr (Limits::has_quiet_NaN) nan |= std::isnan(value);
  }
  has_nan_ |= nan;
  if (low > high) return;
  if constexpr (Limits::is_integer) {
    Include(absl::int128(low), absl::int128(high));
  } else {
    Include(double{low}, double{high});
  }
}

void Extremes::AddByteArrays(std::string_view plain, int width) {
  std::string_view low;
  std::string_view high;
  // The first eight bytes as a number settle most comparisons.
  uint64_t low_head = std::numeric_limits<uint64_t>::max();
  uint64_t high_head = 0;
  for (const char* at = plain.data(); at < plain.data() + plain.size();) {
    const std::string_view value =
        width == 0 ? std::string_view(at + 4, LoadRaw<uint32_t>(at)) : std::string_view(at, width);
    const uint64_t mask = value.size() >= 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * value.size()) - 1;
    const uint64_t head = __builtin_bswap64(LoadRaw<uint64_t>(value.data()) & mask);
    if (head <= low_head && (at == plain.data() || value < low)) {
      low = value;
      low_head = head;
    }
    if (head >= high_head && value > high) {
      high = value;
      high_head = head;
    }
    at = value.data() + value.size();
  }
  Include(std::string(low.substr(0, kMaxBoundBytes + 1)), std::string(high.substr(0, kMaxBoundBytes + 1)));
}

void Extremes::Add(Storage storage, const Bytes& plain_values) {
  const std::string_view plain = plain_values.view();
  if (plain.empty()) return;
  switch (storage) {
    case Storage::kBoolean:
      return AddNumbers<uint8_t>(plain);
    case Storage::kInt32:
      return AddNumbers<int32_t>(plain);
    case Storage::kUint32:
      return AddNumbers<uint32_t>(plain);
    case Storage::kInt64:
      return AddNumbers<int64_t>(plain);
    case Storage::kUint64:
      return AddNumbers<uint64_t>(plain);
    case Storage::kFloat:
      return AddNumbers<float>(plain);
    case Storage::kDouble:
      return AddNumbers<double>(plain);
    case Storage::kBytes:
    case Storage::kUuid:
      return AddByteArrays(plain, WidthOf(storage));
    case Storage::kWideDecimal: {
      absl::int128 low = absl::Int128Max();
      absl::int128 high = absl::Int128Min();
      for (size_t at = 0; at < plain.size(); at += 16) {
        const absl::int128 value =
            absl::MakeInt128(static_cast<int64_t>(__builtin_bswap64(LoadRaw<uint64_t>(plain.data() + at))),
                             __builtin_bswap64(LoadRaw<uint64_t>(plain.data() + at + 8)));
        low = std::min(low, value);
        high = std::max(high, value);
      }
      return Include(low, high);
    }
    case Storage::kInterval:
      return;
  }
}

void Extremes::Add(const Extremes& other) {
  if (other.min_) Include(*other.min_, *other.max_);
  has_nan_ |= other.has_nan_;
}

Extremes::Bounds Extremes::Shortened(bool is_text) const {
  const auto& low = std::get<std::string>(*min_);
  const auto& high = std::get<std::string>(*max_);
  Bounds bounds = {low.substr(0, UsableLength(low, is_text)), high.substr(0, UsableLength(high, is_text))};
  bounds.exact = bounds.min == low && bounds.max == high;
  if (bounds.max != high) bounds.max = RoundUp(*bounds.max, is_text);
  return bounds;
}

Extremes::Bounds Extremes::ForParquet(const Leaf& leaf) const {
  // Parquet cannot say that NaN is there, and DuckDB sorts it above every number.
  if (!min_ || has_nan_) return {};
  if (std::holds_alternative<std::string>(*min_)) {
    return Shortened(leaf.storage == Storage::kBytes && leaf.type->id() != Type::BINARY);
  }
  const auto encode = [&](const Value& value) {
    std::string bytes(16, '\0');
    if (leaf.storage == Storage::kFloat) {
      SaveRaw(static_cast<float>(std::get<double>(value)), bytes.data());
    } else if (leaf.storage == Storage::kDouble) {
      SaveRaw(std::get<double>(value), bytes.data());
    } else {
      SaveRaw(static_cast<__int128_t>(std::get<absl::int128>(value)), bytes.data());
      if (leaf.storage == Storage::kWideDecimal) std::ranges::reverse(bytes);
    }
    bytes.resize(WidthOf(leaf.storage));
    return bytes;
  };
  // The two zeros compare equal here, but not in every reader of Parquet.
  const Value zero = 0.0;
  return {encode(*min_ == zero ? Value(-0.0) : *min_), encode(*max_ == zero ? zero : *max_)};
}

Extremes::Bounds Extremes::ForCatalog(const Leaf& leaf) const {
  if (!min_) return {};
  if (leaf.storage == Storage::kBytes) {
    const bool is_blob = leaf.type->id() == Type::BINARY;
    Bounds bounds = Shortened(!is_blob);
    for (std::optional<std::string>* bound : {&bounds.min, &bounds.max}) {
      if (is_blob && *bound) *bound = absl::AsciiStrToUpper(absl::BytesToHexString(**bound));
    }
    // Readers cast a bound to the column's type, which would fail for JSON that was cut. So leave it out.
    return bounds.exact || leaf.type->id() != Type::EXTENSION ? bounds : Bounds();
  }
  const auto spell = [&](const Value& value, bool is_max) {
    std::string text;
    if (leaf.storage == Storage::kUuid) {
      AppendUuid(std::get<std::string>(value), text);
    } else if (leaf.storage == Storage::kFloat) {
      AppendReal(static_cast<float>(std::get<double>(value)), text);
    } else if (leaf.storage == Storage::kDouble) {
      AppendReal(std::get<double>(value), text);
    } else {
      return IntegerText(*leaf.type, std::get<absl::int128>(value), is_max);
    }
    return text;
  };
  return {spell(*min_, false), spell(*max_, true)};
}

}  // namespace headrace::lake
