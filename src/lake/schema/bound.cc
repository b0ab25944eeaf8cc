#include "lake/schema/bound.h"

#include <cmath>

#include <absl/strings/escaping.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/stored_text.h"
#include "types/text_numbers.h"

namespace headrace::lake {
namespace {

using arrow::Type;

std::optional<Bound> ParseExactBound(const std::string& text, int scale) {
  Int128 number = 0;
  return ParseDecimal(text, kMaxDecimalDigits, scale, number) ? std::optional<Bound>(absl::int128(number))
                                                              : std::nullopt;
}

std::optional<Bound> ParseTimeBound(const arrow::DataType& type, const std::string& text) {
  const std::optional<int64_t> ticks = ParseStoredTicks(text, type);
  return ticks ? std::optional<Bound>(absl::int128(*ticks)) : std::nullopt;
}

}  // namespace

std::optional<Bound> ParseBound(const arrow::DataType& type, const std::string& text) {
  if (type.storage_id() == Type::STRING) return text;
  if (text.empty() && type.id() != Type::BINARY) return std::nullopt;
  if (arrow::is_integer(type.id())) return ParseExactBound(text, 0);
  switch (type.storage_id()) {
    case Type::BOOL:
      if (bool value = false; ParseBoolean(text, /*exact=*/false, value)) return absl::int128(value ? 1 : 0);
      return std::nullopt;
    case Type::FLOAT:
      if (float number = 0; ParseFloat(text, number) && !std::isnan(number)) return double{number};
      return std::nullopt;
    case Type::DOUBLE:
      if (double number = 0; ParseAnyDouble(text, /*exact=*/false, number) && !std::isnan(number))
        return number;
      return std::nullopt;
    case Type::DECIMAL128:
      return ParseExactBound(text, static_cast<const arrow::DecimalType&>(type).scale());
    case Type::DATE32:
    case Type::TIME64:
    case Type::TIMESTAMP:
      return ParseTimeBound(type, text);
    case Type::BINARY:  // The catalog has the bounds of a blob in hexadecimal.
      if (std::string bytes; absl::HexStringToBytes(text, &bytes)) return bytes;
      return std::nullopt;
    case Type::FIXED_SIZE_BINARY:
      return ParseUuid(text);
    default:
      return std::nullopt;
  }
}

}  // namespace headrace::lake
