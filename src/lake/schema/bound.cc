#include "lake/schema/bound.h"

#include <cmath>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/decimal.h>

#include "columnar/duckdb_text.h"
#include "columnar/value_text.h"

namespace headrace::lake {
namespace {

using arrow::Type;

std::optional<Bound> ParseDecimalBound(const arrow::DecimalType& type, const std::string& text) {
  arrow::Decimal128 number;
  int digits = 0;
  int scale = 0;
  if (!arrow::Decimal128::FromString(text, &number, &digits, &scale).ok() || std::abs(scale) > 38)
    return std::nullopt;
  const auto scaled = number.Rescale(scale, type.scale());
  if (!scaled.ok()) return std::nullopt;
  return absl::MakeInt128(scaled->high_bits(), scaled->low_bits());
}

std::optional<Bound> ParseInstantBound(const arrow::DataType& type, const std::string& text) {
  const std::optional<int64_t> ticks = ParseDuckDbTicks(text, type);
  if (!ticks) return std::nullopt;
  if (type.id() == Type::DATE32) return absl::int128(*ticks) * 86'400'000'000'000;
  const arrow::TimeUnit::type unit = type.id() == Type::TIME64
                                         ? arrow::TimeUnit::MICRO
                                         : static_cast<const arrow::TimestampType&>(type).unit();
  return absl::int128(*ticks) * (1'000'000'000 / TicksPerSecond(unit));
}

}  // namespace

std::optional<Bound> ParseBound(const arrow::DataType& type, const std::string& text) {
  if (type.id() == Type::BOOL && (text == "false" || text == "true"))
    return absl::int128(text == "true" ? 1 : 0);
  if (type.id() == Type::BOOL || arrow::is_integer(type.id())) {
    absl::int128 number;
    return absl::SimpleAtoi(text, &number) ? std::optional<Bound>(number) : std::nullopt;
  }
  switch (type.storage_id()) {
    case Type::FLOAT:
      if (float number = 0; absl::SimpleAtof(text, &number) && !std::isnan(number)) return double{number};
      return std::nullopt;
    case Type::DOUBLE:
      if (double number = 0; absl::SimpleAtod(text, &number) && !std::isnan(number)) return number;
      return std::nullopt;
    case Type::DECIMAL128:
      return ParseDecimalBound(static_cast<const arrow::DecimalType&>(type), text);
    case Type::DATE32:
    case Type::TIME64:
    case Type::TIMESTAMP:
      return ParseInstantBound(type, text);
    case Type::STRING:
      return text;
    case Type::BINARY:
      if (std::string bytes; absl::HexStringToBytes(text, &bytes)) return bytes;
      return std::nullopt;
    case Type::FIXED_SIZE_BINARY:
      return ParseUuid(text);
    default:
      return std::nullopt;
  }
}

}  // namespace headrace::lake
