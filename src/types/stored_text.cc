#include "types/stored_text.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/type.h>

#include "base/text.h"
#include "types/parse_values.h"
#include "types/text_times.h"
#include "types/value_text.h"

namespace headrace {
namespace {

using arrow::Type;
using MaybeText = std::optional<std::string>;

arrow::Status NotTextOf(std::string_view text, const arrow::DataType& type) {
  return arrow::Status::Invalid(Quoted(text), " is not ", DescribeType(type));
}

// Splits at each `mark` outside quotes and brackets, into at most `limit` parts.
std::vector<std::string_view> SplitOutside(std::string_view text, char mark, size_t limit = SIZE_MAX) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size() && parts.size() + 1 < limit; ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == '\\') ++i;
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '[' || c == '{' || c == ']' || c == '}') {
      depth += c == '[' || c == '{' ? 1 : -1;
    } else if (c == mark && depth == 0) {
      parts.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  if (!text.empty()) parts.push_back(text.substr(start));
  return parts;
}

// An element without its quotes and escapes. Unset for NULL.
MaybeText ElementText(std::string_view part) {
  part = absl::StripAsciiWhitespace(part);
  if (part == "NULL") return std::nullopt;
  if (part.size() < 2 || part.front() != '\'' || part.back() != '\'') return std::string(part);
  std::string text;
  for (size_t i = 1; i + 1 < part.size(); ++i) text += part[part[i] == '\\' ? ++i : i];
  return text;
}

// Splits each value into the texts of its children, and then parses each child as a column.
arrow::Result<ArrayPtr> ParseNestedText(const arrow::BinaryArray& texts, const TypePtr& type) {
  const bool is_list = type->id() == Type::LIST;
  const bool is_struct = type->id() == Type::STRUCT;
  const arrow::FieldVector& fields =
      type->id() == Type::MAP ? type->field(0)->type()->fields() : type->fields();
  std::vector<std::vector<MaybeText>> children(fields.size());
  std::vector<int32_t> offsets = {0};
  for (const std::optional<std::string_view> text : texts) {
    std::string_view inside = text.value_or(is_list ? "[]" : "{}");
    if (!absl::ConsumePrefix(&inside, is_list ? "[" : "{") ||
        !absl::ConsumeSuffix(&inside, is_list ? "]" : "}")) {
      return NotTextOf(*text, *type);
    }
    const std::vector<std::string_view> parts = SplitOutside(inside, ',');
    if (is_struct && text && parts.size() != fields.size()) return NotTextOf(*text, *type);
    for (size_t i = 0; is_struct && !text && i < fields.size(); ++i) children[i].emplace_back();
    for (size_t i = 0; i < parts.size(); ++i) {
      if (is_list) {
        children[0].push_back(ElementText(parts[i]));
        continue;
      }
      const std::vector<std::string_view> pair = SplitOutside(parts[i], is_struct ? ':' : '=', 2);
      const MaybeText key = pair.size() == 2 ? ElementText(pair[0]) : std::nullopt;
      if (!key || (is_struct && !absl::EqualsIgnoreCase(*key, fields[i]->name())))
        return NotTextOf(*text, *type);
      if (!is_struct) children[0].push_back(key);
      children[is_struct ? i : 1].push_back(ElementText(pair[1]));
    }
    offsets.push_back(static_cast<int32_t>(children[0].size()));
  }
  arrow::ArrayDataVector arrays;
  for (size_t i = 0; i < fields.size(); ++i) {
    arrow::BinaryBuilder builder;
    for (const MaybeText& text : children[i]) {
      ARROW_RETURN_NOT_OK(text ? builder.Append(*text) : builder.AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(ArrayPtr child, builder.Finish());
    ARROW_ASSIGN_OR_RAISE(child, ParseStoredText(child, fields[i]->type()));
    arrays.push_back(child->data());
  }
  if (type->id() == Type::MAP) {
    arrays = {arrow::ArrayData::Make(type->field(0)->type(), offsets.back(), {nullptr}, arrays, 0)};
  }
  arrow::BufferVector buffers = {texts.null_bitmap()};
  if (!is_struct) buffers.push_back(arrow::Buffer::FromVector(std::move(offsets)));
  return arrow::MakeArray(arrow::ArrayData::Make(type, texts.length(), buffers, arrays, texts.null_count()));
}

void AppendQuoted(std::string_view text, std::string& out) {
  out += '\'';
  for (const char c : text) {
    if (c == '\'' || c == '\\') out += '\\';
    out += c;
  }
  out += '\'';
}

// Whether a bracket or a brace stands between quotes in text that AppendStoredText wrote.
bool HasQuotedBracket(std::string_view text) {
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '\'') is_quoted = !is_quoted;
    if (is_quoted && (c == '[' || c == ']' || c == '{' || c == '}')) return true;
  }
  return false;
}

// A value within another. Every scalar is quoted, so that none is taken for NULL or loses its spaces.
bool AppendElement(const arrow::Array& array, int64_t row, std::string& out) {
  if (array.IsNull(row)) {
    out += "NULL";
    return true;
  }
  if (array.num_fields() > 0) {
    // To find the end of an inner value, DuckDB counts its brackets, those between quotes too.
    const size_t start = out.size();
    return AppendStoredText(array, row, out) && !HasQuotedBracket(std::string_view(out).substr(start));
  }
  std::string text;
  AppendText(array, row, text);
  AppendQuoted(text, out);
  return true;
}

bool AppendStoredStruct(const arrow::StructArray& structs, int64_t row, std::string& out) {
  out += '{';
  for (int i = 0; i < structs.num_fields(); ++i) {
    if (i > 0) out += ", ";
    AppendQuoted(structs.type()->field(i)->name(), out);
    out += ": ";
    if (!AppendElement(*structs.field(i), row, out)) return false;
  }
  out += '}';
  return true;
}

bool AppendStoredList(const arrow::ListArray& lists, int64_t row, std::string& out) {
  out += '[';
  for (int64_t i = lists.value_offset(row); i < lists.value_offset(row + 1); ++i) {
    if (i > lists.value_offset(row)) out += ", ";
    if (!AppendElement(*lists.values(), i, out)) return false;
  }
  out += ']';
  return true;
}

bool AppendStoredMap(const arrow::MapArray& maps, int64_t row, std::string& out) {
  const auto& entries = static_cast<const arrow::StructArray&>(*maps.values());
  std::set<std::string> keys;
  out += '{';
  for (int64_t i = maps.value_offset(row); i < maps.value_offset(row + 1); ++i) {
    if (!keys.empty()) out += ", ";
    std::string key;
    if (!AppendElement(*entries.field(0), i, key) || !keys.insert(key).second) return false;
    out.append(key).append("=");
    if (!AppendElement(*entries.field(1), i, out)) return false;
  }
  out += '}';
  return true;
}

}  // namespace

bool AppendStoredText(const arrow::Array& array, int64_t row, std::string& out) {
  switch (array.type_id()) {
    case Type::STRUCT:
      return AppendStoredStruct(static_cast<const arrow::StructArray&>(array), row, out);
    case Type::LIST:
      return AppendStoredList(static_cast<const arrow::ListArray&>(array), row, out);
    case Type::MAP:
      return AppendStoredMap(static_cast<const arrow::MapArray&>(array), row, out);
    default:
      AppendText(array, row, out);
      return true;
  }
}

arrow::Result<ArrayPtr> ParseStoredText(const ArrayPtr& texts, const TypePtr& type) {
  if (type->num_fields() > 0) return ParseNestedText(static_cast<const arrow::BinaryArray&>(*texts), type);
  if (type->storage_id() == Type::STRING) {
    ARROW_ASSIGN_OR_RAISE(ArrayPtr strings, texts->View(arrow::utf8()));
    ARROW_RETURN_NOT_OK(strings->ValidateFull());  // SQLite does not check UTF-8.
    if (type->id() == Type::STRING) return strings;
  }
  return ParseStrings(*texts, type, {.stored = true});
}

std::optional<int64_t> ParseStoredTicks(std::string_view text, const arrow::DataType& type) {
  const std::string padded = std::string(text).append(kTextPadding, '\0');
  text = {padded.data(), text.size()};
  const TextStyle style = {.stored = true};
  if (type.id() == Type::DATE32) {
    int32_t days = 0;
    return ParseDate(text, style, days) ? std::optional<int64_t>(days) : std::nullopt;
  }
  int64_t ticks = 0;
  bool parsed = false;
  if (type.id() == Type::TIME64) {
    parsed = ParseTime(text, style, TicksPerSecond(static_cast<const arrow::TimeType&>(type).unit()), ticks);
  } else {
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    parsed =
        ParseTimestamp(text, style, TicksPerSecond(timestamp.unit()), !timestamp.timezone().empty(), ticks);
  }
  return parsed ? std::optional(ticks) : std::nullopt;
}

std::optional<absl::Duration> ParseStoredDuration(std::string_view text) {
  Interval interval;
  if (!ParseInterval(absl::StripAsciiWhitespace(text), interval)) return std::nullopt;
  const int64_t days =
      int64_t{interval.months} / 12 * 366 + int64_t{interval.months} % 12 * 31 + interval.days;
  const absl::Duration duration = absl::Hours(24 * days) + absl::Nanoseconds(interval.nanoseconds);
  return duration >= absl::ZeroDuration() ? std::optional(duration) : std::nullopt;
}

}  // namespace headrace
