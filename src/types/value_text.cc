#include "types/value_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>

#include "base/text.h"
#include "types/json_syntax.h"
#include "types/logical_type.h"
#include "types/parse_values.h"

namespace headrace {
namespace {

using arrow::Type;

template <typename T>
T ValueAt(const arrow::Array& array, int64_t row) {
  return array.data()->GetValues<T>(1)[row];
}

template <typename T>
void AppendInteger(const arrow::Array& array, int64_t row, std::string& out) {
  char text[24];
  out.append(text, std::to_chars(text, text + sizeof text, ValueAt<T>(array, row)).ptr - text);
}

void AppendBlob(std::string_view bytes, std::string& out) {
  const auto escape = [&](unsigned char byte) {
    out += {'\\', 'x', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
  };
  const size_t start = out.size();
  for (const char c : bytes) {
    if (absl::ascii_isprint(c) && c != '\\' && c != '\'' && c != '"') {
      out += c;
    } else {
      escape(c);
    }
  }
  // Such as \x0012, for three bytes, would be read back as PostgreSQL's spelling of two.
  if (bytes.size() > 1 && IsPostgresBlob(std::string_view(out).substr(start))) {
    out.pop_back();
    escape(bytes.back());
  }
}

void AppendInterval(arrow::MonthDayNanoIntervalType::MonthDayNanos value, std::string& out) {
  const size_t start = out.size();
  for (const auto& [count, unit] :
       {std::pair(value.months / 12, " year"), {value.months % 12, " month"}, {value.days, " day"}}) {
    if (count != 0) absl::StrAppend(&out, count, unit, count == 1 || count == -1 ? " " : "s ");
  }
  if (value.nanoseconds == 0 && out.size() > start) {
    out.pop_back();
    return;
  }
  constexpr int64_t kHour = 3'600'000'000'000;
  std::string time;
  AppendTime(std::abs(value.nanoseconds % kHour), arrow::TimeUnit::NANO, time);
  absl::StrAppendFormat(&out, "%s%02d%s", value.nanoseconds < 0 ? "-" : "",
                        std::abs(value.nanoseconds / kHour), time.substr(2));
}

void AppendNested(const arrow::Array& array, int64_t row, std::string& out) {
  if (array.type_id() == Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructArray&>(array);
    out += '{';
    for (int i = 0; i < fields.num_fields(); ++i) {
      if (i > 0) out += ',';
      AppendJsonText(array.type()->field(i)->name(), out);
      out += ':';
      AppendJson(*fields.field(i), row, out);
    }
    out += '}';
    return;
  }
  const auto& list = static_cast<const arrow::ListArray&>(array);
  const bool is_map = array.type_id() == Type::MAP;
  out += is_map ? '{' : '[';
  for (int64_t i = list.value_offset(row); i < list.value_offset(row + 1); ++i) {
    if (i > list.value_offset(row)) out += ',';
    if (is_map) {
      const auto& entries = static_cast<const arrow::StructArray&>(*list.values());
      std::string key;
      AppendText(*entries.field(0), i, key);
      AppendJsonText(key, out);
      out += ':';
      AppendJson(*entries.field(1), i, out);
    } else {
      AppendJson(*list.values(), i, out);
    }
  }
  out += is_map ? '}' : ']';
}

}  // namespace

void AppendText(const arrow::Array& array, int64_t row, std::string& out) {
  const arrow::DataType& type = *array.type();
  switch (type.id()) {
    case Type::BOOL:
      out += static_cast<const arrow::BooleanArray&>(array).Value(row) ? "true" : "false";
      return;
    case Type::INT8:
      return AppendInteger<int8_t>(array, row, out);
    case Type::INT16:
      return AppendInteger<int16_t>(array, row, out);
    case Type::INT32:
      return AppendInteger<int32_t>(array, row, out);
    case Type::INT64:
      return AppendInteger<int64_t>(array, row, out);
    case Type::UINT8:
      return AppendInteger<uint8_t>(array, row, out);
    case Type::UINT16:
      return AppendInteger<uint16_t>(array, row, out);
    case Type::UINT32:
      return AppendInteger<uint32_t>(array, row, out);
    case Type::UINT64:
      return AppendInteger<uint64_t>(array, row, out);
    case Type::FLOAT:
      return AppendReal(ValueAt<float>(array, row), out);
    case Type::DOUBLE:
      return AppendReal(ValueAt<double>(array, row), out);
    case Type::DECIMAL128:
      return AppendDecimal(
          arrow::Decimal128(static_cast<const arrow::Decimal128Array&>(array).Value(row)).ToIntegerString(),
          static_cast<const arrow::DecimalType&>(type).scale(), out);
    case Type::DATE32:
      return AppendDate(ValueAt<int32_t>(array, row), out);
    case Type::TIME32:
      return AppendTime(ValueAt<int32_t>(array, row), static_cast<const arrow::TimeType&>(type).unit(), out);
    case Type::TIME64:
      return AppendTime(ValueAt<int64_t>(array, row), static_cast<const arrow::TimeType&>(type).unit(), out);
    case Type::TIMESTAMP:
      return AppendTimestamp(ValueAt<int64_t>(array, row), static_cast<const arrow::TimestampType&>(type),
                             out);
    case Type::INTERVAL_MONTH_DAY_NANO:
      return AppendInterval(static_cast<const arrow::MonthDayNanoIntervalArray&>(array).Value(row), out);
    case Type::STRING:
      out += static_cast<const arrow::StringArray&>(array).GetView(row);
      return;
    case Type::BINARY:
      return AppendBlob(static_cast<const arrow::BinaryArray&>(array).GetView(row), out);
    case Type::FIXED_SIZE_BINARY:
      return AppendBlob(static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(row), out);
    case Type::LIST:
    case Type::MAP:
    case Type::STRUCT:
      return AppendNested(array, row, out);
    case Type::EXTENSION: {
      const arrow::Array& storage = *static_cast<const arrow::ExtensionArray&>(array).storage();
      if (ExtensionName(type) != kUuidExtension) return AppendText(storage, row, out);
      return AppendUuid(static_cast<const arrow::FixedSizeBinaryArray&>(storage).GetView(row), out);
    }
    default: {
      const auto scalar = array.GetScalar(row);
      out += scalar.ok() ? (*scalar)->ToString() : scalar.status().ToString();
    }
  }
}

void AppendJson(const arrow::Array& array, int64_t row, std::string& out) {
  if (array.IsNull(row)) {
    out += "null";
    return;
  }
  const Type::type id = array.type_id();
  if (id == Type::STRING) {
    return AppendJsonText(static_cast<const arrow::StringArray&>(array).GetView(row), out);
  }
  if (id == Type::BOOL || arrow::is_integer(id) || arrow::is_decimal(id) || arrow::is_nested(id) ||
      (id == Type::DOUBLE && std::isfinite(ValueAt<double>(array, row))) ||
      (id == Type::FLOAT && std::isfinite(ValueAt<float>(array, row)))) {
    return AppendText(array, row, out);
  }
  std::string text;
  AppendText(array, row, text);
  if (ExtensionName(*array.type()) != kJsonExtension || !IsJson(text)) return AppendJsonText(text, out);
  // In well-formed JSON a raw line break can only be white space.
  std::ranges::replace_copy_if(
      text, std::back_inserter(out), [](char c) { return c == '\n' || c == '\r'; }, ' ');
}

void AppendJsonText(std::string_view text, std::string& out) {
  out += '"';
  size_t copied = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (c >= 0x20 && c != '"' && c != '\\' && c != 0x7f) continue;
    out += text.substr(copied, i - copied);
    copied = i + 1;
    if (c == '"' || c == '\\') {
      out += {'\\', text[i]};
    } else if (c == '\n') {
      out += "\\n";
    } else {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    }
  }
  out += text.substr(copied);
  out += '"';
}

void AppendJsonBytes(std::string_view bytes, std::string& out) {
  const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
  is_ascii ? AppendJsonText(bytes, out) : AppendJsonText(Printable(bytes), out);
}

}  // namespace headrace
