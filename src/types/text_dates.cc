#include "types/text_dates.h"

#include <algorithm>
#include <initializer_list>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>

namespace headrace {
namespace {

constexpr std::string_view kMonthNames[] = {"January",   "February", "March",    "April",
                                            "May",       "June",     "July",     "August",
                                            "September", "October",  "November", "December"};
constexpr std::string_view kWeekdayNames[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                              "Friday", "Saturday", "Sunday"};

bool TakeNumber(std::string_view& text, size_t fewest, size_t most, int& value) {
  size_t count = 0;
  for (value = 0; count < std::min(most, text.size()) && absl::ascii_isdigit(text[count]); ++count) {
    value = value * 10 + (text[count] - '0');
  }
  text.remove_prefix(count);
  return count >= fewest;
}

// Takes a name, whole or as its first three or four letters. Returns its number from 1, or zero.
int TakeName(std::string_view& text, std::span<const std::string_view> names) {
  const size_t size = std::ranges::find_if_not(text, absl::ascii_isalpha) - text.begin();
  for (size_t i = 0; size >= 3 && i < names.size(); ++i) {
    if ((size > 4 && size != names[i].size()) ||
        !absl::StartsWithIgnoreCase(names[i], text.substr(0, size))) {
      continue;
    }
    text.remove_prefix(size);
    return static_cast<int>(i) + 1;
  }
  return 0;
}

// In `format`, %L is a year of four to seven digits.
bool TakeFormatted(std::string_view& text, std::string_view format, int32_t& days) {
  std::string_view rest = text;
  int year = 0;
  int month = 0;
  int day = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') {
      if (!absl::ConsumePrefix(&rest, format.substr(i, 1))) return false;
      continue;
    }
    const char part = format[++i];
    // In a format without separators, such as %Y%m%d, a day or month needs both of its digits.
    const bool packed = format.substr(i + 1).starts_with('%') || (i >= 3 && format[i - 3] == '%');
    if (part == 'b') {
      month = TakeName(rest, kMonthNames);
    } else if (part == 'd' || part == 'm') {
      if (!TakeNumber(rest, packed ? 2 : 1, 2, part == 'd' ? day : month)) return false;
    } else if (part == 'y') {
      if (!TakeNumber(rest, 2, 2, year)) return false;
      year += year < 69 ? 2000 : 1900;
    } else if (!TakeNumber(rest, 4, part == 'L' ? 7 : 4, year)) {
      return false;
    }
  }
  if (absl::ConsumePrefix(&rest, " (BC)")) year = 1 - year;
  const absl::CivilDay date(year, month, day);
  const int64_t count = date - absl::CivilDay();
  if (date.month() != month || date.day() != day || count != static_cast<int32_t>(count)) return false;
  if (!rest.empty() && absl::ascii_isdigit(rest[0])) return false;
  days = static_cast<int32_t>(count);
  text = rest;
  return true;
}

}  // namespace

bool TakeAnyDate(std::string_view& text, const TextStyle& style, int32_t& days) {
  std::string_view rest = text;
  const auto take = [&](std::initializer_list<std::string_view> formats) {
    const auto fits = [&](std::string_view format) { return TakeFormatted(rest, format, days); };
    if (std::ranges::none_of(formats, fits)) return false;
    text = rest;
    return true;
  };
  if (!style.date_format.empty()) {
    return take({style.date_format}) || (!style.date_format.starts_with("%Y-%d") && take({"%Y-%m-%d"}));
  }
  if (TakeName(rest, kWeekdayNames) != 0 && !absl::ConsumePrefix(&rest, ", ") &&
      !absl::ConsumePrefix(&rest, " ")) {
    return false;
  }
  // Don't guess a date from "2020.1.2", "12345-01-02" or "20200102". They are as likely to be a version, a
  // part number and an integer.
  return (style.date_order == DateOrder::kDayFirst && take({"%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"})) ||
         (style.date_order == DateOrder::kMonthFirst && take({"%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"})) ||
         take({"%Y/%m/%d", "%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"}) ||
         (!style.exact && take({"%Y.%m.%d", "%L-%m-%d", "%Y%m%d"}));
}

std::optional<std::string> ParseDateFormat(std::string_view pattern) {
  std::string format(pattern);
  if (!absl::StrContains(format, '%')) {
    format = absl::StrReplaceAll(
        absl::AsciiStrToUpper(format),
        {{"YYYY", "%Y"}, {"YY", "%y"}, {"MMM", "%b"}, {"MM", "%m"}, {"DD", "%d"}, {"HH", "%H"}});
  }
  format = absl::StrReplaceAll(format, {{"%F", "%Y-%m-%d"},
                                        {"%B", "%b"},
                                        {"%e", "%d"},
                                        {"%-d", "%d"},
                                        {"%-m", "%m"},
                                        {"%I", "%H"},
                                        {"%T", "%H"}});
  if (const size_t time = format.find("%H"); time != std::string::npos) {
    format.resize(time);
    while (format.ends_with(' ') || format.ends_with('T') || format.ends_with(',')) format.pop_back();
  }
  std::string parts;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') continue;
    parts += format[++i];
  }
  // There must be one day, one month and one year, each in any of its spellings.
  absl::StrReplaceAll({{"b", "m"}, {"Y", "y"}}, &parts);
  std::ranges::sort(parts);
  return parts == "dmy" ? std::optional(format) : std::nullopt;
}

}  // namespace headrace
