#include "formats/text_columns.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include <absl/strings/ascii.h>
#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/json_syntax.h"
#include "columnar/value_text.h"
#include "formats/json_columns.h"
#include "formats/text_numbers.h"
#include "formats/text_times.h"

namespace headrace::formats {
namespace {

using arrow::Type;
using Parsed = absl::StatusOr<ParsedColumn>;

// What programs write for NULL. What people write shows that a column is theirs, and so is text in a new one.
bool IsNullWord(std::string_view text, const TextStyle& style) {
  constexpr std::string_view kWords[] = {"NULL", "null", "Null", "\\N", "NA", "None", "#N/A"};
  return style.null_words && (std::ranges::find(kWords, text) != std::end(kWords) ||
                              (!style.exact && (text == "N/A" || text == "n/a")));
}

absl::StatusOr<std::shared_ptr<arrow::Buffer>> Allocate(size_t bytes) {
  return FromArrow(arrow::AllocateBuffer(bytes));
}

// Makes one array. It has no bitmap until there is a NULL.
class ColumnParser {
 public:
  ColumnParser(const TextColumn& column, const arrow::Field& field, const TextStyle& style,
               size_t max_bad_rows)
      : column_(column), field_(field), style_(style), rows_(column.fields.size()), max_bad_(max_bad_rows) {}

  // `copy` is bool(std::string_view, char*& out), and writes no more than it reads.
  template <typename Copy>
  Parsed Strings(Copy copy) {
    const TextColumn column = column_;
    const bool null_words = style_.null_words;
    size_t total = 0;
    for (const TextField& value : column.fields) total += value.size;
    HEADRACE_ASSIGN_OR_RETURN(auto offset_buffer, Allocate((rows_ + 1) * sizeof(int32_t)));
    HEADRACE_ASSIGN_OR_RETURN(auto byte_buffer, Allocate(total + kTextPadding));
    auto* const offsets = offset_buffer->mutable_data_as<int32_t>();
    char* const bytes = byte_buffer->mutable_data_as<char>();
    char* out = bytes;
    for (size_t row = 0; row < column.fields.size(); ++row) {
      const TextField value = column.fields[row];
      const std::string_view text = column.Value(value);
      offsets[row] = static_cast<int32_t>(out - bytes);
      const bool null = column.IsNull(value) || (text == "\\N" && null_words && !value.quoted);
      if (!null && copy(text, out)) continue;
      out = bytes + offsets[row];
      if (!SetNull(row, /*bad=*/!null)) return GiveUp();
    }
    offsets[rows_] = static_cast<int32_t>(out - bytes);
    return Finish({nullptr, std::move(offset_buffer), arrow::SliceBuffer(byte_buffer, 0, out - bytes)});
  }

  // `parse` is bool(std::string_view, T&), and never sees an empty value.
  template <typename T, typename Parse>
  Parsed Values(Parse parse) {
    const TextColumn column = column_;
    HEADRACE_ASSIGN_OR_RETURN(auto buffer, Allocate(rows_ * sizeof(T)));
    T* const values = buffer->template mutable_data_as<T>();
    for (size_t row = 0; row < column.fields.size(); ++row) {
      const TextField value = column.fields[row];
      std::string_view text = column.Value(value);
      if (!text.empty() && (text.front() <= ' ' || text.back() <= ' '))
        text = absl::StripAsciiWhitespace(text);
      const bool null = text.empty() || column.IsNull(value);
      if (!null && parse(text, values[row])) continue;
      values[row] = T{};
      if (!SetNull(row, /*bad=*/!null && !IsNullWord(text, style_))) return GiveUp();
    }
    return Finish({nullptr, std::move(buffer)});
  }

  template <typename T, typename Parse>
  Parsed Numbers(Parse parse) {
    NumberBuffer buffer{};
    const bool point = style_.decimal != ',';
    return Values<T>([&, point, parse](std::string_view text, T& value) {
      if (point && parse(text, value)) [[likely]]
        return true;
      if (style_.decimal == 0) return false;
      text = PlainNumber(text, style_.decimal, style_.exact, buffer);
      return !text.empty() && parse(text, value);
    });
  }

  template <typename T>
  Parsed Integers() {
    return Numbers<T>(
        [exact = style_.exact](std::string_view text, T& value) { return ParseInteger(text, exact, value); });
  }

  Parsed Booleans() {
    const auto parse = [&](std::string_view text, bool& value) {
      return ParseBoolean(text, style_.exact, value);
    };
    HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed, Values<bool>(parse));
    if (!parsed.array) return parsed;
    HEADRACE_ASSIGN_OR_RETURN(auto bits, FromArrow(arrow::AllocateEmptyBitmap(rows_)));
    const bool* const values = parsed.array->buffers[1]->data_as<bool>();
    for (size_t row = 0; row < rows_; ++row)
      arrow::bit_util::SetBitTo(bits->mutable_data(), row, values[row]);
    parsed.array->buffers[1] = std::move(bits);
    return parsed;
  }

 private:
  // Returns whether to go on.
  bool SetNull(size_t row, bool bad) {
    if (bad || !field_.nullable()) {
      bad_rows_.push_back(row);
      if (bad_rows_.size() > max_bad_) return false;
    }
    if (valid_.empty()) valid_.assign(arrow::bit_util::BytesForBits(rows_), 0xff);
    arrow::bit_util::ClearBit(valid_.data(), row);
    ++nulls_;
    return true;
  }

  ParsedColumn GiveUp() { return {nullptr, std::move(bad_rows_)}; }

  ParsedColumn Finish(arrow::BufferVector buffers) {
    if (nulls_ > 0) buffers[0] = arrow::Buffer::FromVector(std::move(valid_));
    return {arrow::ArrayData::Make(field_.type(), rows_, std::move(buffers), nulls_), std::move(bad_rows_)};
  }

  const TextColumn& column_;
  const arrow::Field& field_;
  const TextStyle& style_;
  const size_t rows_;
  const size_t max_bad_;
  std::vector<uint8_t> valid_;
  int64_t nulls_ = 0;
  std::vector<size_t> bad_rows_;
};

// Most values are short, and a copy of a fixed size needs neither a call nor a branch on the length.
[[gnu::always_inline]] inline bool CopyText(std::string_view text, char*& out) {
  constexpr size_t kShort = 32;
  static_assert(kShort <= kTextPadding);
  std::memcpy(out, text.data(), kShort);  // NOLINT(bugprone-suspicious-stringview-data-usage)
  if (text.size() > kShort) std::memcpy(out, text.data(), text.size());
  out += text.size();
  return true;
}

// \xFF is one byte. Any other backslash stands for itself.
bool CopyBlob(std::string_view text, char*& out) {
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool escape = text.size() >= 4 && text.starts_with("\\x") &&
                        std::from_chars(&text[2], &text[2] + 2, byte, 16).ptr == &text[2] + 2;
    *out++ = escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 4 : 1);
  }
  return true;
}

using UuidBytes = std::array<char, 16>;

bool ParseUuidBytes(std::string_view text, UuidBytes& value) {
  const std::optional<std::string> bytes = ParseUuid(text);
  if (bytes) bytes->copy(value.data(), value.size());
  return bytes.has_value();
}

}  // namespace

absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field,
                                         size_t max_bad_rows) {
  const TextStyle plain;
  const TextStyle& style = column.style != nullptr ? *column.style : plain;
  const bool exact = style.exact;
  const arrow::DataType& type = *field.type();
  ColumnParser parser(column, field, style, max_bad_rows);
  switch (type.id()) {
    case Type::STRING:
      return parser.Strings([](std::string_view text, char*& out) { return CopyText(text, out); });
    case Type::BINARY:
      return parser.Strings(CopyBlob);
    case Type::BOOL:
      return parser.Booleans();
    case Type::INT8:
      return parser.Integers<int8_t>();
    case Type::INT16:
      return parser.Integers<int16_t>();
    case Type::INT32:
      return parser.Integers<int32_t>();
    case Type::INT64:
      return parser.Integers<int64_t>();
    case Type::UINT8:
      return parser.Integers<uint8_t>();
    case Type::UINT16:
      return parser.Integers<uint16_t>();
    case Type::UINT32:
      return parser.Integers<uint32_t>();
    case Type::UINT64:
      return parser.Integers<uint64_t>();
    case Type::FLOAT:
      return parser.Numbers<float>(ParseFloat);
    case Type::DOUBLE:
      return parser.Numbers<double>(
          [exact](std::string_view text, double& value) { return ParseDouble(text, exact, value); });
    case Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return parser.Numbers<Int128>([&](std::string_view text, Int128& value) {
        return ParseDecimal(text, decimal.precision(), decimal.scale(), value);
      });
    }
    case Type::DATE32:
      return parser.Values<int32_t>(
          [&](std::string_view text, int32_t& value) { return ParseDate(text, style, value); });
    case Type::TIME64: {
      const int64_t per_second = TicksPerSecond(static_cast<const arrow::TimeType&>(type).unit());
      return parser.Values<int64_t>([=](std::string_view text, int64_t& value) {
        // Without seconds it may as well be a score or a duration.
        return ParseTime(text, per_second, value) && (!exact || text.size() >= 7);
      });
    }
    case Type::TIMESTAMP: {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      const bool with_zone = !timestamp.timezone().empty();
      const int64_t per_second = TicksPerSecond(timestamp.unit());
      return parser.Values<int64_t>([&](std::string_view text, int64_t& value) {
        return ParseTimestamp(text, style, per_second, with_zone, value);
      });
    }
    case Type::INTERVAL_MONTH_DAY_NANO:
      return parser.Values<Interval>(ParseInterval);
    case Type::EXTENSION:
      if (type.storage_id() != Type::STRING) return parser.Values<UuidBytes>(ParseUuidBytes);
      return parser.Strings(
          [](std::string_view text, char*& out) { return IsJson(text) && CopyText(text, out); });
    case Type::LIST:
    case Type::STRUCT:
    case Type::MAP:
      return ParseNestedColumn(column, field, max_bad_rows);
    default:
      return absl::InternalError("text cannot be parsed as " + type.ToString());
  }
}

bool IsBlank(const TextColumn& column, const TextField& field) {
  const std::string_view text = absl::StripAsciiWhitespace(column.Value(field));
  return column.IsNull(field) || text.empty() || (column.style != nullptr && IsNullWord(text, *column.style));
}

}  // namespace headrace::formats
