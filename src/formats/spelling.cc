#include "formats/spelling.h"

#include <algorithm>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/text.h"
#include "types/logical_type.h"
#include "types/text_dates.h"
#include "types/text_numbers.h"
#include "types/text_times.h"

namespace headrace::formats {
namespace {

std::optional<double> NumberWithMark(std::string_view text, char mark) {
  NumberBuffer buffer{};
  double value = 0;
  text = PlainNumber(text, mark, /*exact=*/false, buffer);
  return !text.empty() && ParseAnyDouble(text, /*exact=*/false, value) ? std::optional(value) : std::nullopt;
}

std::optional<int32_t> DateInOrder(std::string_view text, DateOrder order) {
  int32_t days = 0;
  return TakeAnyDate(text, {.exact = true, .date_order = order}, days) ? std::optional(days) : std::nullopt;
}

bool StartsWithDayOrMonth(std::string_view text) {
  if (!text.empty() && absl::ascii_isalpha(text[0])) text = text.substr(text.find(' ') + 1);  // A weekday.
  return text.size() >= 8 && absl::ascii_isdigit(text[0]) && text.substr(0, 3).find_first_of("/.-") < 3;
}

bool IsPlainName(std::string_view name) {
  return std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string InShellQuotes(std::string_view text) {
  return "'" + absl::StrReplaceAll(Printable(text), {{"'", "'\\''"}}) + "'";
}

// The narrowest type that has room for the values of `type` and for this one. Empty if the value is of
// another kind.
std::string_view WiderType(const arrow::DataType& type, std::string_view value) {
  if (type.id() == arrow::Type::DATE32) {
    const std::string padded = absl::StrCat(value, std::string(kTextPadding, '\0'));
    int64_t ticks = 0;
    return ParseTimestamp({padded.data(), value.size()}, {}, 1'000'000, false, ticks) ? "TIMESTAMP" : "";
  }
  double number = 0;
  if (!arrow::is_integer(type.id()) || value.empty() || !ParseAnyDouble(value, /*exact=*/false, number))
    return "";
  if (!ParseAnyDouble(value, /*exact=*/true, number)) return "VARCHAR";
  int64_t whole = 0;
  return absl::SimpleAtoi(value, &whole) ? "BIGINT" : "DOUBLE";
}

void Note(std::string& first, const PlaceOf& place, const TextField& field, std::string_view text) {
  if (first.empty()) first = absl::StrCat(place(field), ": ", Quoted(text));
}

}  // namespace

void Evidence::AddNumbers(const TextColumn& column, const PlaceOf& place) {
  for (size_t i = 0; i < column.fields.size() && sure == kNone; ++i) {
    const std::string_view text = absl::StripAsciiWhitespace(column.Value(column.fields[i]));
    if (std::ranges::none_of(text, [](char byte) { return byte == '.' || byte == ','; })) continue;
    const bool point = NumberWithMark(text, '.').has_value();
    const bool comma = NumberWithMark(text, ',').has_value();
    if (point != comma) sure = point ? kFirst : kSecond;
    if (point && comma) Note(absl::StrContains(text, ',') ? doubt : slight, place, column.fields[i], text);
  }
}

void Evidence::AddDates(const TextColumn& column, const PlaceOf& place) {
  for (size_t i = 0; i < column.fields.size() && sure == kNone; ++i) {
    const std::string_view text = absl::StripAsciiWhitespace(column.Value(column.fields[i]));
    if (!StartsWithDayOrMonth(text)) continue;
    const std::optional<int32_t> day_first = DateInOrder(text, DateOrder::kDayFirst);
    const std::optional<int32_t> month_first = DateInOrder(text, DateOrder::kMonthFirst);
    if (day_first.has_value() != month_first.has_value()) sure = day_first ? kFirst : kSecond;
    if (!day_first || !month_first || DateInOrder(text, DateOrder::kUnknown)) continue;
    const bool points = text[text.find_first_of("/.-")] == '.';
    Note(points ? slight : day_first == month_first ? tie : doubt, place, column.fields[i], text);
  }
}

void Evidence::Add(const Evidence& later) {
  if (sure == kNone) sure = later.sure;
  if (doubt.empty()) doubt = later.doubt;
  if (slight.empty()) slight = later.slight;
  if (tie.empty()) tie = later.tie;
}

absl::StatusOr<char> ChooseDecimalMark(const Evidence& numbers, MarkHints hints) {
  if (numbers.sure != Evidence::kNone) return numbers.sure == Evidence::kFirst ? '.' : ',';
  if (numbers.doubt.empty() && numbers.slight.empty()) return kOpenDecimalMark;
  // Semicolons are how spreadsheets save CSV where the comma is taken, so other columns count only if they
  // agree with the delimiter.
  if (hints.readings == Evidence::kFirst && hints.delimiter != ';') return '.';
  if (hints.readings == Evidence::kSecond && hints.delimiter != ',') return ',';
  if (numbers.doubt.empty() &&
      (hints.readings == Evidence::kFirst || (hints.readings == Evidence::kNone && hints.delimiter != ';'))) {
    return kOpenDecimalMark;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      numbers.doubt.empty() ? numbers.slight : numbers.doubt,
      " may have decimals or thousands; name the decimal mark with -o decimal=. or -o decimal=,"));
}

absl::StatusOr<DateOrder> ChooseDateOrder(const Evidence& dates, bool complete) {
  if (dates.sure != Evidence::kNone) {
    return dates.sure == Evidence::kFirst ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
  }
  const std::string& doubt = dates.doubt.empty() && !complete ? dates.tie : dates.doubt;
  if (doubt.empty()) {
    return dates.slight.empty() && dates.tie.empty() ? DateOrder::kUnknown : DateOrder::kDayFirst;
  }
  const std::string_view mark = doubt.find('/', doubt.rfind(": \"")) == std::string::npos ? "-" : "/";
  return absl::InvalidArgumentError(
      absl::StrCat(doubt, " may have its day or its month first; pass -o date_format=%d", mark, "%m", mark,
                   "%Y or -o date_format=%m", mark, "%d", mark, "%Y"));
}

std::string SpellingHint(std::string_view value, const arrow::DataType& type, const TextStyle& style,
                         bool& open) {
  value = absl::StripAsciiWhitespace(value);
  open = false;
  if (arrow::is_numeric(type.id()) || arrow::is_decimal(type.id())) {
    if (style.decimal == 0 || NumberWithMark(value, style.decimal)) return "";
    const bool comma = NumberWithMark(value, ',').has_value();
    if (!comma && !NumberWithMark(value, '.')) return "";
    open = style.decimal == kOpenDecimalMark;
    return comma ? " (for decimal commas, pass -o decimal=,)" : " (for decimal points, pass -o decimal=.)";
  }
  if (type.id() != arrow::Type::DATE32 && type.id() != arrow::Type::TIMESTAMP) return "";
  int32_t days = 0;
  if (std::string_view rest = value; TakeAnyDate(rest, style, days)) {
    const std::string padded = absl::StrCat(value, std::string(kTextPadding, '\0'));
    int64_t ticks = 0;
    const bool zoned = type.id() == arrow::Type::TIMESTAMP && !style.exact && !style.zone &&
                       static_cast<const arrow::TimestampType&>(type).timezone().empty() &&
                       ParseTimestamp({padded.data(), value.size()}, {.exact = true}, 1'000'000, true, ticks);
    return zoned ? " (to keep it as the time in one zone, pass -o timezone=UTC or another)" : "";
  }
  if (!StartsWithDayOrMonth(value)) return "";
  open = style.date_order == DateOrder::kUnknown && style.date_format.empty() &&
         (DateInOrder(value, DateOrder::kDayFirst) || DateInOrder(value, DateOrder::kMonthFirst));
  return " (for another spelling, pass such as -o date_format=%d/%m/%Y)";
}

std::string RetypeHint(std::string_view table, const arrow::Field& column, std::string_view value) {
  const std::string_view wider = WiderType(*column.type(), absl::StripAsciiWhitespace(value));
  if (wider.empty() || table.empty()) return "";
  const std::string definition = IsPlainName(column.name())
                                     ? absl::StrCat("\"", column.name(), " ", wider, "\"")
                                     : InShellQuotes(absl::StrCat(SqlIdentifier(column.name()), " ", wider));
  return absl::StrCat(" (in a lake, to make room for it: headrace table alter ",
                      IsPlainName(table) ? std::string(table) : InShellQuotes(table), " --retype-column ",
                      definition, ")");
}

ValueKind KindOfValue(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  bool boolean = false;
  if (text.empty()) return ValueKind::kBlank;
  if (ParseBoolean(text, /*exact=*/true, boolean)) return ValueKind::kBoolean;
  if (text.size() > 64 || std::ranges::none_of(text, absl::ascii_isdigit)) return ValueKind::kText;
  if (NumberWithMark(text, '.') || NumberWithMark(text, ',')) return ValueKind::kNumber;
  const std::string padded = absl::StrCat(text, std::string(kTextPadding, '\0'));
  int64_t time = 0;
  return DateInOrder(text, DateOrder::kDayFirst) || DateInOrder(text, DateOrder::kMonthFirst) ||
                 ParseTime({padded.data(), text.size()}, {}, 1'000'000'000, time)
             ? ValueKind::kTime
             : ValueKind::kText;
}

}  // namespace headrace::formats
