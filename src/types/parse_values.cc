#include "types/parse_values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>

#include "base/text.h"
#include "types/json_syntax.h"
#include "types/text_numbers.h"
#include "types/text_times.h"

namespace headrace {
namespace {

using arrow::Type;
using Parsed = arrow::Result<ParsedColumn>;

// These are the words that programs write for NULL. "N/A" is typed by people, so where the type is being
// guessed it counts as text, and makes the column a VARCHAR.
[[gnu::noinline]] bool IsNullWord(std::string_view text, const TextStyle& style) {
  constexpr std::string_view kWords[] = {"NULL", "null", "Null", "\\N", "NA", "None", "#N/A"};
  return style.null_words && (std::ranges::find(kWords, text) != std::end(kWords) ||
                              (!style.exact && (text == "N/A" || text == "n/a")));
}

// Makes one array from one column of text. Call exactly one of the public functions, once. Each loops over
// the rows with the parser of one type inlined, but for the rare paths that are marked noinline. It allocates
// the validity bitmap only at the first NULL.
class ColumnParser {
 public:
  ColumnParser(const TextColumn& column, const arrow::Field& field, const TextStyle& style,
               size_t max_bad_rows)
      : column_(column), field_(field), style_(style), rows_(column.fields.size()), max_bad_(max_bad_rows) {}

  // `copy` is bool(std::string_view, char*& out), and writes no more than it reads.
  template <typename Copy>
  [[gnu::flatten]] Parsed Strings(Copy copy) {
    const TextColumn column = column_;
    const bool null_words = style_.null_words;
    size_t total = 0;
    for (const TextField& value : column.fields) total += value.size;
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> offset_buffer,
                          arrow::AllocateBuffer((rows_ + 1) * sizeof(int32_t)));
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> byte_buffer,
                          arrow::AllocateBuffer(total + kTextPadding));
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
  [[gnu::flatten]] Parsed Values(Parse parse) {
    const TextColumn column = column_;
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(rows_ * sizeof(T)));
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
    const bool exact = style_.exact;
    if (!style_.leading_zeros_matter) {
      return Numbers<T>(
          [exact](std::string_view text, T& value) { return ParseInteger(text, exact, value); });
    }
    return Numbers<T>([exact](std::string_view text, T& value) {
      return ParseInteger(text, exact, value) && !(text[0] == '0' && text.size() > 1 && text[1] != '.');
    });
  }

  // `parse` is as for Values, and makes ticks of which there are `per_second`.
  template <typename Parse>
  Parsed Times(int64_t per_second, Parse parse) {
    if (!style_.truncate_times) return Values<int64_t>(parse);
    return Values<int64_t>([&](std::string_view text, int64_t& value) {
      const std::string truncated = TruncateTimeText(text, per_second);
      return parse({truncated.data(), truncated.size() - kTextPadding}, value);
    });
  }

  Parsed Booleans() {
    const auto parse = [&](std::string_view text, bool& value) {
      return ParseBoolean(text, style_.exact, value);
    };
    ARROW_ASSIGN_OR_RAISE(ParsedColumn parsed, Values<bool>(parse));
    if (!parsed.array) return parsed;
    ARROW_ASSIGN_OR_RAISE(auto bits, arrow::AllocateEmptyBitmap(rows_));
    const bool* const values = parsed.array->buffers[1]->data_as<bool>();
    for (size_t row = 0; row < rows_; ++row)
      arrow::bit_util::SetBitTo(bits->mutable_data(), row, values[row]);
    parsed.array->buffers[1] = std::move(bits);
    return parsed;
  }

 private:
  // Returns false once there are too many bad rows.
  [[gnu::noinline]] bool SetNull(size_t row, bool bad) {
    if (bad || !field_.nullable()) {
      bad_rows_.push_back(row);
      if (bad_rows_.size() > max_bad_) return false;
    }
    if (valid_.empty()) valid_.assign(arrow::bit_util::BytesForBits(rows_), 0xff);
    arrow::bit_util::ClearBit(valid_.data(), row);
    ++nulls_;
    return true;
  }

  [[gnu::noinline]] ParsedColumn GiveUp() { return {nullptr, std::move(bad_rows_)}; }

  [[gnu::noinline]] ParsedColumn Finish(arrow::BufferVector buffers) {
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

bool CopyPostgresBlob(std::string_view text, char*& out) {
  std::string bytes;
  if (!absl::HexStringToBytes(text.substr(2), &bytes)) return false;
  out += bytes.copy(out, bytes.size());
  return true;
}

using UuidBytes = std::array<char, 16>;

bool ParseUuidBytes(std::string_view text, UuidBytes& value) {
  const std::optional<std::string> bytes = ParseUuid(text);
  if (bytes) bytes->copy(value.data(), value.size());
  return bytes.has_value();
}

std::string ExpectedFormat(const arrow::DataType& type) {
  if (type.id() == Type::BOOL) return " (true or false)";
  if (type.id() == Type::DATE32) return " (YYYY-MM-DD)";
  if (type.id() == Type::TIME64) return " (HH:MM:SS)";
  if (type.id() != Type::TIMESTAMP) return "";
  const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
  const int digits = 3 * timestamp.unit();
  return absl::StrCat(" (YYYY-MM-DD HH:MM:SS", digits > 0 ? "." : "", std::string(digits, 'f'),
                      timestamp.timezone().empty() ? ", with no zone)" : "+HH:MM)");
}

}  // namespace

bool CanParseValues(const arrow::DataType& type) {
  constexpr Type::type kOthers[] = {
      Type::STRING,     Type::BINARY, Type::BOOL,   Type::FLOAT,     Type::DOUBLE,
      Type::DECIMAL128, Type::DATE32, Type::TIME64, Type::TIMESTAMP, Type::INTERVAL_MONTH_DAY_NANO};
  return arrow::is_integer(type.id()) || std::ranges::count(kOthers, type.id()) > 0 ||
         ExtensionName(type) == kUuidExtension ||
         (ExtensionName(type) == kJsonExtension && type.storage_id() == Type::STRING);
}

arrow::Result<ParsedColumn> ParseValues(const TextColumn& column, const arrow::Field& field,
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
      return parser.Strings([&](std::string_view text, char*& out) {
        return !style.stored && IsPostgresBlob(text) ? CopyPostgresBlob(text, out) : CopyBlob(text, out);
      });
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
      return parser.Times(per_second, [&](std::string_view text, int64_t& value) {
        return ParseTime(text, style, per_second, value);
      });
    }
    case Type::TIMESTAMP: {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      const bool with_zone = !timestamp.timezone().empty();
      const int64_t per_second = TicksPerSecond(timestamp.unit());
      return parser.Times(per_second, [&](std::string_view text, int64_t& value) {
        return ParseTimestamp(text, style, per_second, with_zone, value);
      });
    }
    case Type::INTERVAL_MONTH_DAY_NANO:
      return parser.Values<Interval>(ParseInterval);
    case Type::EXTENSION:
      if (type.storage_id() != Type::STRING) return parser.Values<UuidBytes>(ParseUuidBytes);
      return parser.Strings([&](std::string_view text, char*& out) {
        return (style.stored || IsJson(text)) && CopyText(text, out);
      });
    default:
      return arrow::Status::NotImplemented("text cannot be parsed as ", type.ToString());
  }
}

arrow::Result<ArrayPtr> ParseStrings(const arrow::Array& strings, const TypePtr& type,
                                     const TextStyle& style) {
  const auto& values = static_cast<const arrow::BinaryArray&>(strings);
  // The parsers read past the end of a value, which an Arrow buffer does not allow. So they get a copy.
  std::string text;
  text.reserve(values.total_values_length() + kTextPadding);
  std::vector<TextField> fields;
  fields.reserve(values.length());
  for (const std::optional<std::string_view> value : values) {
    // An empty field without quotes is NULL.
    const std::string_view bytes = value.value_or("");
    fields.push_back(
        {static_cast<uint32_t>(text.size()), static_cast<uint32_t>(bytes.size()), value.has_value()});
    text += bytes;
  }
  text.append(kTextPadding, '\0');
  const TextColumn column{.text = text.data(), .fields = fields, .style = &style};
  ARROW_ASSIGN_OR_RAISE(const ParsedColumn parsed, ParseValues(column, arrow::Field("", type), SIZE_MAX));
  ArrayPtr result = arrow::MakeArray(parsed.array);
  if (result->null_count() == values.null_count()) return result;
  // Bad values and blank ones have both become NULL.
  int64_t row = 0;
  while (result->IsValid(row) || values.IsNull(row)) ++row;
  return arrow::Status::Invalid(Quoted(values.GetView(row)), " is not ", DescribeType(*type));
}

std::optional<std::string> ParseUuid(std::string_view text) {
  if (text.size() != 32 && text.size() != 36) return std::nullopt;
  std::string digits(text);
  if (digits.size() == 36) {
    for (const int at : {23, 18, 13, 8}) {
      if (digits[at] != '-') return std::nullopt;
      digits.erase(at, 1);
    }
  }
  std::string bytes;
  if (!absl::HexStringToBytes(digits, &bytes)) return std::nullopt;
  return bytes;
}

bool IsPostgresBlob(std::string_view text) {
  return text.starts_with("\\x") && text.size() % 2 == 0 &&
         text.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
}

bool IsBlank(const TextColumn& column, const TextField& field) {
  const std::string_view text = absl::StripAsciiWhitespace(column.Value(field));
  return column.IsNull(field) || text.empty() || (column.style != nullptr && IsNullWord(text, *column.style));
}

std::string DescribeType(const arrow::DataType& type) {
  const std::string name = Printable(SqlTypeName(type));
  if (name == "JSON") return "valid JSON";
  return absl::StrCat(name[0] == 'I' ? "an " : "a ", name, ExpectedFormat(type));
}

}  // namespace headrace
