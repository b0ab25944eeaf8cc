#include "types/text_numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

namespace headrace {
namespace {

template <typename T>
bool FromChars(std::string_view text, T& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && text.back() != ')';  // Not nan(...).
}

// The digits of a number's mantissa, from the first that is not zero to the last. May hold the point.
std::string_view SignificantDigits(std::string_view number) {
  size_t end = 0;
  while (end < number.size() && (number[end] | 0x20) != 'e') ++end;
  const auto significant = [&](size_t i) { return number[i] >= '1' && number[i] <= '9'; };
  while (end > 0 && !significant(end - 1)) --end;
  size_t begin = 0;
  while (begin < end && !significant(begin)) ++begin;
  return number.substr(begin, end - begin);
}

bool SameDigits(std::string_view a, std::string_view b) {
  size_t i = 0;
  size_t j = 0;
  for (; i < a.size() && j < b.size(); ++i, ++j) {
    i += a[i] == '.';
    j += b[j] == '.';
    if (a[i] != b[j]) return false;
  }
  return i == a.size() && j == b.size();
}

// Whether `text` is how some program prints `value`.
bool KeepsDigits(std::string_view text, double value) {
  const std::string_view digits = SignificantDigits(text);
  const size_t count = digits.size() - absl::StrContains(digits, '.');
  // Programs print a double with up to 17 digits, and do not agree on the last. But a long number with few
  // decimals is more likely an id or an amount, whose last digit counts.
  const bool may_be_amount = std::abs(value) >= 1e9 && text.find_first_of("eE") == std::string_view::npos;
  if (count <= (may_be_amount ? 15 : 17) && std::fpclassify(value) != FP_SUBNORMAL) return true;
  char printed[64];
  if (count > 40) return false;
  const char* end = std::to_chars(printed, std::end(printed), value, std::chars_format::scientific).ptr;
  if (SameDigits(digits, SignificantDigits({printed, end}))) return true;
  // The text is not the value's shortest form, but it may be what printf("%.20g") makes of the value.
  end = std::to_chars(printed, std::end(printed), value, std::chars_format::scientific, count - 1).ptr;
  return SameDigits(digits, SignificantDigits({printed, end}));
}

// Takes one thousands separator, and returns a byte that stands for its kind, or zero.
char TakeSeparator(std::string_view& text, char decimal) {
  const char mark = text[0];
  if ((mark == '.' && decimal == ',') || (mark == ',' && decimal == '.') || mark == ' ' || mark == '\'') {
    text.remove_prefix(1);
    return mark;
  }
  for (const std::string_view wide : {"\u00a0", "\u202f", "\u2009", "\u2019"}) {
    if (absl::ConsumePrefix(&text, wide)) return wide.back();
  }
  return 0;
}

}  // namespace

std::string_view PlainNumber(std::string_view text, char decimal, bool exact, NumberBuffer& buffer) {
  if (text.size() > buffer.size() - kTextPadding) return {};
  char* out = buffer.data();
  if (absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, "\u2212")) {
    *out++ = '-';
  } else if (absl::ConsumePrefix(&text, "+")) {
    *out++ = '+';
  }
  if (!exact) absl::ConsumePrefix(&text, "$");
  const auto copy_digits = [&] {
    size_t count = 0;
    for (; count < text.size() && absl::ascii_isdigit(text[count]); ++count) *out++ = text[count];
    text.remove_prefix(count);
    return count;
  };
  const bool zero_first = text.starts_with('0');
  const size_t leading = copy_digits();
  char separator = 0;
  int groups = 0;
  while (!text.empty()) {
    const char next = TakeSeparator(text, decimal);
    if (next == 0) break;
    if ((groups++ > 0 && next != separator) || leading - 1 >= 3 || zero_first || copy_digits() != 3)
      return {};
    separator = next;
  }
  // Don't guess a number from "555 123 456" or "192.168.100.200", which may be a telephone number and an IP
  // address.
  if (exact && text.empty() && (separator == ' ' || (separator == '.' && groups == 3))) return {};
  for (const char byte : text) {
    if (byte == '.' && decimal == ',') return {};
    *out++ = byte == ',' && decimal == ',' ? '.' : byte;
  }
  return {buffer.data(), out};
}

bool ParseDecimal(std::string_view text, int precision, int scale, Int128& value) {
  const bool negative = text[0] == '-';
  size_t at = negative || text[0] == '+';
  Int128 mantissa = 0;
  int64_t digits = 0;  // In `mantissa`.
  int64_t zeros = 0;   // Read after those, and left out until another digit follows.
  int64_t shift = scale;
  bool any = false;
  for (bool fraction = false; at < text.size(); ++at) {
    if (text[at] == '.' && !fraction) {
      fraction = true;
      continue;
    }
    if (!absl::ascii_isdigit(text[at])) break;
    any = true;
    shift -= fraction;
    if (text[at] == '0') {
      zeros += digits > 0;
      continue;
    }
    digits += zeros + 1;
    if (digits > precision) return false;
    for (; zeros > 0; --zeros) mantissa *= 10;
    mantissa = mantissa * 10 + (text[at] - '0');
  }
  int exponent = 0;
  if (!any || (at < text.size() && ((text[at] | 0x20) != 'e' || !FromChars(text.substr(at + 1), exponent)))) {
    return false;
  }
  shift = digits == 0 ? 0 : shift + zeros + exponent;
  if (shift < 0 || digits + shift > precision) return false;
  for (; shift > 0; --shift) mantissa *= 10;
  value = negative ? -mantissa : mantissa;
  return true;
}

bool ParseAnyDouble(std::string_view text, bool exact, double& value) {
  if (!FromChars(text, value)) return false;
  if (!exact || !std::isfinite(value)) return true;
  const std::string_view digits = text.substr(text[0] == '-');
  if (digits[0] == '+' || (digits.size() > 1 && digits[0] == '0' && absl::ascii_isdigit(digits[1]))) {
    return false;
  }
  // From 2^53 on, a double cannot hold every integer. Refuse even those that it can, because a column of such
  // numbers holds ids, and the next one would be rounded.
  if (std::abs(value) >= 0x1p53 && std::ranges::all_of(digits, absl::ascii_isdigit)) return false;
  return KeepsDigits(text, value);
}

bool ParseFloat(std::string_view text, float& value) { return FromChars(text, value); }

bool ParseBoolean(std::string_view text, bool exact, bool& value) {
  constexpr std::string_view kSpellings[] = {"false", "true", "0", "1", "f",   "t",
                                             "no",    "yes",  "n", "y", "off", "on"};
  for (size_t i = 0; i < (exact ? 2 : std::size(kSpellings)); ++i) {
    if (text.size() != kSpellings[i].size() || !absl::EqualsIgnoreCase(text, kSpellings[i])) continue;
    value = i % 2 == 1;
    return true;
  }
  return false;
}

}  // namespace headrace
