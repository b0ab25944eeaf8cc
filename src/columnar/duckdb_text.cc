#include "columnar/duckdb_text.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/civil_time.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/builder_time.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/value_text.h"

namespace headrace {
namespace {

using arrow::Type;
using MaybeText = std::optional<std::string>;
using MonthDayNanos = arrow::MonthDayNanoIntervalType::MonthDayNanos;

constexpr int64_t kNanosInSecond = 1'000'000'000;

absl::Status NotSpelledAs(std::string_view text, const arrow::DataType& type) {
  return absl::DataLossError(absl::StrCat(Quoted(text), " is not a ", SqlTypeName(type)));
}

// Takes from 1 to 9 digits, and then `mark` if there is one.
bool TakeNumber(std::string_view& text, int64_t& number, std::string_view mark = "") {
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
  if (digits > 9 || !absl::SimpleAtoi(text.substr(0, digits), &number)) return false;
  text.remove_prefix(digits);
  return absl::ConsumePrefix(&text, mark);
}

std::optional<absl::int128> TakeClockNanos(std::string_view& text) {
  int64_t hours = 0, minutes = 0, seconds = 0, fraction = 0;
  if (!TakeNumber(text, hours, ":") || !TakeNumber(text, minutes, ":") || !TakeNumber(text, seconds)) {
    return std::nullopt;
  }
  if (absl::ConsumePrefix(&text, ".")) {
    const size_t before = text.size();
    if (!TakeNumber(text, fraction)) return std::nullopt;
    for (size_t digits = before - text.size(); digits < 9; ++digits) fraction *= 10;
  }
  return absl::int128((hours * 60 + minutes) * 60 + seconds) * kNanosInSecond + fraction;
}

struct IntervalUnit {
  std::string_view names;  // Each may also end in "s".
  int64_t months = 0;
  int64_t days = 0;
  int64_t nanos = 0;
};
constexpr IntervalUnit kIntervalUnits[] = {{"year yr y", 12},
                                           {"quarter", 3},
                                           {"month mon", 1},
                                           {"week w", 0, 7},
                                           {"day d", 0, 1},
                                           {"hour hr h", 0, 0, 3600 * kNanosInSecond},
                                           {"minute min m", 0, 0, 60 * kNanosInSecond},
                                           {"second sec s", 0, 0, kNanosInSecond},
                                           {"millisecond msec ms", 0, 0, 1'000'000},
                                           {"microsecond usec us", 0, 0, 1000}};

const IntervalUnit* TakeIntervalUnit(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const std::string_view word =
      text.substr(0, std::ranges::find_if_not(text, absl::ascii_isalpha) - text.begin());
  text.remove_prefix(word.size());
  const std::string lower = absl::AsciiStrToLower(word);
  // First as it is, so that "ms" is not minutes.
  for (const std::string_view wanted : {std::string_view(lower), absl::StripSuffix(lower, "s")}) {
    for (const IntervalUnit& unit : kIntervalUnits) {
      for (const std::string_view name : absl::StrSplit(unit.names, ' ')) {
        if (name == wanted) return &unit;
      }
    }
  }
  return nullptr;
}

// Whole numbers with their units, and times of day, as DuckDB and PostgreSQL print them and as users type
// them.
std::optional<MonthDayNanos> ParseIntervalText(std::string_view text) {
  int64_t months = 0;
  int64_t days = 0;
  absl::int128 nanos = 0;
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return std::nullopt;
  for (; !text.empty(); text = absl::StripLeadingAsciiWhitespace(text)) {
    const int sign = !absl::ConsumePrefix(&text, "+") && absl::ConsumePrefix(&text, "-") ? -1 : 1;
    const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
    if (text.substr(digits).starts_with(':')) {
      const std::optional<absl::int128> clock = TakeClockNanos(text);
      if (!clock) return std::nullopt;
      nanos += sign * *clock;
      continue;
    }
    uint32_t number = 0;
    if (!absl::SimpleAtoi(text.substr(0, digits), &number)) return std::nullopt;
    text.remove_prefix(digits);
    const IntervalUnit* unit = TakeIntervalUnit(text);
    if (unit == nullptr) return std::nullopt;
    const int64_t count = sign * int64_t{number};
    months += count * unit->months;
    days += count * unit->days;
    nanos += absl::int128(count) * unit->nanos;
  }
  if (!std::in_range<int32_t>(months) || !std::in_range<int32_t>(days) ||
      nanos != static_cast<int64_t>(nanos))
    return std::nullopt;
  return MonthDayNanos{static_cast<int32_t>(months), static_cast<int32_t>(days), static_cast<int64_t>(nanos)};
}

MaybeText ParseBlobText(std::string_view text) {
  std::string bytes;
  for (std::string byte; !text.empty();) {
    const bool escaped = absl::ConsumePrefix(&text, "\\x");
    if (escaped && (text.size() < 2 || !absl::HexStringToBytes(text.substr(0, 2), &byte)))
      return std::nullopt;
    bytes += escaped ? byte[0] : text[0];
    text.remove_prefix(escaped ? 2 : 1);
  }
  return bytes;
}

template <typename Builder, typename Parse>
absl::StatusOr<ArrayPtr> ParseEach(const arrow::BinaryArray& texts, const TypePtr& type, Parse parse) {
  Builder builder(type, arrow::default_memory_pool());
  for (const std::optional<std::string_view> text : texts) {
    const auto value = text ? parse(*text) : std::nullopt;
    if (text && !value) return NotSpelledAs(*text, *type);
    HEADRACE_RETURN_IF_ERROR(FromArrow(value ? builder.Append(*value) : builder.AppendNull()));
  }
  return FromArrow(builder.Finish());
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

MaybeText ElementText(std::string_view part) {
  part = absl::StripAsciiWhitespace(part);
  if (part == "NULL") return std::nullopt;
  if (part.size() < 2 || part.front() != '\'' || part.back() != '\'') return std::string(part);
  std::string text;
  for (size_t i = 1; i + 1 < part.size(); ++i) text += part[part[i] == '\\' ? ++i : i];
  return text;
}

absl::StatusOr<ArrayPtr> ParseNestedText(const arrow::BinaryArray& texts, const TypePtr& type) {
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
      return NotSpelledAs(*text, *type);
    }
    const std::vector<std::string_view> parts = SplitOutside(inside, ',');
    if (is_struct && text && parts.size() != fields.size()) return NotSpelledAs(*text, *type);
    for (size_t i = 0; is_struct && !text && i < fields.size(); ++i) children[i].emplace_back();
    for (size_t i = 0; i < parts.size(); ++i) {
      if (is_list) {
        children[0].push_back(ElementText(parts[i]));
        continue;
      }
      const std::vector<std::string_view> pair = SplitOutside(parts[i], is_struct ? ':' : '=', 2);
      const MaybeText key = pair.size() == 2 ? ElementText(pair[0]) : std::nullopt;
      if (!key || (is_struct && !absl::EqualsIgnoreCase(*key, fields[i]->name())))
        return NotSpelledAs(*text, *type);
      if (!is_struct) children[0].push_back(key);
      children[is_struct ? i : 1].push_back(ElementText(pair[1]));
    }
    offsets.push_back(static_cast<int32_t>(children[0].size()));
  }
  arrow::ArrayDataVector arrays;
  for (size_t i = 0; i < fields.size(); ++i) {
    arrow::BinaryBuilder builder;
    for (const MaybeText& text : children[i]) {
      HEADRACE_RETURN_IF_ERROR(FromArrow(text ? builder.Append(*text) : builder.AppendNull()));
    }
    HEADRACE_ASSIGN_OR_RETURN(ArrayPtr child, FromArrow(builder.Finish()));
    HEADRACE_ASSIGN_OR_RETURN(child, ParseDuckDbText(child, fields[i]->type()));
    arrays.push_back(child->data());
  }
  if (type->id() == Type::MAP) {
    arrays = {arrow::ArrayData::Make(type->field(0)->type(), offsets.back(), {nullptr}, arrays, 0)};
  }
  arrow::BufferVector buffers = {texts.null_bitmap()};
  if (!is_struct) buffers.push_back(arrow::Buffer::FromVector(std::move(offsets)));
  return arrow::MakeArray(arrow::ArrayData::Make(type, texts.length(), buffers, arrays, texts.null_count()));
}

}  // namespace

absl::StatusOr<ArrayPtr> ParseDuckDbText(const ArrayPtr& texts, const TypePtr& type) {
  const auto& bytes = static_cast<const arrow::BinaryArray&>(*texts);
  const auto ticks = [&](std::string_view text) { return ParseDuckDbTicks(text, *type); };
  if (type->num_fields() > 0) return ParseNestedText(bytes, type);
  switch (type->id()) {
    case Type::DATE32:
      return ParseEach<arrow::Date32Builder>(bytes, type, ticks);
    case Type::TIME64:
      return ParseEach<arrow::Time64Builder>(bytes, type, ticks);
    case Type::TIMESTAMP:
      return ParseEach<arrow::TimestampBuilder>(bytes, type, ticks);
    case Type::INTERVAL_MONTH_DAY_NANO:
      return ParseEach<arrow::MonthDayNanoIntervalBuilder>(bytes, type, ParseIntervalText);
    case Type::BINARY:
      return ParseEach<arrow::BinaryBuilder>(bytes, type, ParseBlobText);
    default:
      HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr strings, FromArrow(texts->View(arrow::utf8())));
      HEADRACE_RETURN_IF_ERROR(FromArrow(strings->ValidateFull()));
      // DuckDB's idea of JSON is wider than that of a load.
      if (ExtensionName(*type) == kJsonExtension) return arrow::ExtensionType::WrapArray(type, strings);
      return CastExactly(strings, type);
  }
}

std::optional<int64_t> ParseDuckDbTicks(std::string_view text, const arrow::DataType& type) {
  const bool is_date = type.id() == Type::DATE32;
  const int64_t infinity =
      is_date ? std::numeric_limits<int32_t>::max() : std::numeric_limits<int64_t>::max();
  if (type.id() == Type::TIME64) {
    const std::optional<absl::int128> nanos = TakeClockNanos(text);
    return nanos && text.empty() ? std::optional(static_cast<int64_t>(*nanos / 1000)) : std::nullopt;
  }
  if (text == "infinity" || text == "-infinity") return text[0] == '-' ? -infinity : infinity;
  int64_t year = 0, month = 0, day = 0;
  if (!TakeNumber(text, year, "-") || !TakeNumber(text, month, "-") || !TakeNumber(text, day))
    return std::nullopt;
  const absl::CivilDay date(absl::ConsumePrefix(&text, " (BC)") ? 1 - year : year, month, day);
  if (date.month() != month || date.day() != day) return std::nullopt;
  absl::int128 ticks = date - absl::CivilDay(1970, 1, 1);
  if (!is_date) {
    const std::optional<absl::int128> clock = absl::ConsumePrefix(&text, " ") ? TakeClockNanos(text) : 0;
    if (!clock) return std::nullopt;
    int64_t offset = 0;
    const int sign = absl::ConsumePrefix(&text, "+") ? 1 : absl::ConsumePrefix(&text, "-") ? -1 : 0;
    for (int64_t unit = 3600, part = 0; sign != 0 && unit > 0 && !text.empty(); unit /= 60) {
      if (!TakeNumber(text, part, text.find(':') == std::string_view::npos ? "" : ":")) return std::nullopt;
      offset += sign * part * unit;
    }
    const int64_t per_second = TicksPerSecond(static_cast<const arrow::TimestampType&>(type).unit());
    ticks =
        (ticks * 86400 - offset) * per_second + static_cast<int64_t>(*clock) / (kNanosInSecond / per_second);
  }
  if (!text.empty() || ticks > infinity || ticks < -infinity - 1) return std::nullopt;
  return static_cast<int64_t>(ticks);
}

std::optional<absl::Duration> ParseDuckDbDuration(std::string_view text) {
  const std::optional<MonthDayNanos> interval = ParseIntervalText(text);
  if (!interval) return std::nullopt;
  const int64_t days =
      int64_t{interval->months} / 12 * 366 + int64_t{interval->months} % 12 * 31 + interval->days;
  const absl::Duration duration = absl::Hours(24 * days) + absl::Nanoseconds(interval->nanoseconds);
  return duration >= absl::ZeroDuration() ? std::optional(duration) : std::nullopt;
}

}  // namespace headrace
