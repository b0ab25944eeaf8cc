// Numbers from text, which is not empty and is followed by kTextPadding readable bytes. The common spellings
// are inline, since they run for every value.
// See TextStyle for `exact`.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>

#include "types/text_field.h"

namespace headrace {

__extension__ using Int128 = __int128;

// These read a byte at a time, and so need no padding. ParseAnyDouble is the slow path of ParseDouble. A
// decimal comes out multiplied by 10^scale.
[[gnu::noinline]] bool ParseDecimal(std::string_view text, int precision, int scale, Int128& value);
[[gnu::noinline]] bool ParseAnyDouble(std::string_view text, bool exact, double& value);
bool ParseFloat(std::string_view text, float& value);
bool ParseBoolean(std::string_view text, bool exact, bool& value);

// Respells a number that has the decimal mark `decimal`, and perhaps separated thousands or, unless `exact`,
// the dollar sign of PostgreSQL's money, for the functions here. The result lies in `buffer`, and is empty if
// the separators are out of place.
using NumberBuffer = std::array<char, 128 + kTextPadding>;
[[gnu::noinline]] std::string_view PlainNumber(std::string_view text, char decimal, bool exact,
                                               NumberBuffer& buffer);

// Each byte is the value of a digit, and the lowest is the first.
[[gnu::always_inline]] inline uint64_t NumberOfDigits(uint64_t digits) {
  digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
  return (digits * 10000 + (digits >> 32)) & 0xffffffff;
}

// One to eight digits at once, with no branch that depends on how many.
[[gnu::always_inline]] inline bool ParseEightDigits(const char* text, size_t size, uint64_t& value) {
  const uint64_t digits = (LoadRaw<uint64_t>(text) ^ 0x3030303030303030) << (64 - 8 * size);
  value = NumberOfDigits(digits);
  return (((digits + 0x0606060606060606) | digits) & 0xf0f0f0f0f0f0f0f0) == 0;
}

// One to nineteen digits.
[[gnu::always_inline]] inline bool ParseDigits(const char* text, size_t size, uint64_t& value) {
  if (size - 1 >= 19) return false;
  const size_t first = (size - 1) % 8 + 1;
  bool valid = ParseEightDigits(text, first, value);
  for (size_t at = first; at < size; at += 8) {
    uint64_t more = 0;
    valid &= ParseEightDigits(text + at, 8, more);
    value = value * 100'000'000 + more;
  }
  return valid;
}

template <typename T>
[[gnu::always_inline]] inline bool ParseInteger(std::string_view text, bool exact, T& value) {
  const bool negative = text[0] == '-';
  uint64_t magnitude = 0;
  if (!ParseDigits(text.data() + negative, text.size() - negative, magnitude)) [[unlikely]] {
    // Take "+12" and "12.0", but not "1.2E+15": that is how a spreadsheet saves an id after dropping its last
    // digits.
    Int128 wide = 0;
    if (exact || text.find_first_of("eE") != std::string_view::npos || !ParseDecimal(text, 20, 0, wide)) {
      return false;
    }
    value = static_cast<T>(wide);
    return value == wide;
  }
  constexpr uint64_t kMax = std::numeric_limits<T>::max();
  constexpr uint64_t kMaxNegative = std::numeric_limits<T>::is_signed ? kMax + 1 : 0;
  value = static_cast<T>(negative ? -magnitude : magnitude);
  return (magnitude <= (negative ? kMaxNegative : kMax)) &
         !(exact & (text[negative] == '0') & (text.size() > 1));
}

[[gnu::always_inline]] inline bool ParseDouble(std::string_view text, bool exact, double& value) {
  // Fifteen digits and these powers are exact in a double, so one division rounds correctly.
  static constexpr int64_t kPowers[] = {1,       10,        100,        1000,       10'000,
                                        100'000, 1'000'000, 10'000'000, 100'000'000};
  const bool negative = text[0] == '-';
  const char* const digits = text.data() + negative;
  const size_t size = text.size() - negative;
  // Find the first point among eight bytes at once. Only the lowest set bit of `points` is reliable.
  const uint64_t unlike = LoadRaw<uint64_t>(digits) ^ 0x2e2e2e2e2e2e2e2e;
  const uint64_t points = (unlike - 0x0101010101010101) & ~unlike & 0x8080808080808080;
  const size_t whole_size = std::countr_zero(points) / 8;
  const size_t fraction_size = size - whole_size - 1;
  uint64_t whole = 0;
  uint64_t fraction = 0;
  if (whole_size - 1 >= 7 || fraction_size - 1 >= 8 || !ParseEightDigits(digits, whole_size, whole) ||
      !ParseEightDigits(digits + whole_size + 1, fraction_size, fraction)) {
    return ParseAnyDouble(text, exact, value);
  }
  const int64_t power = kPowers[fraction_size];
  value = static_cast<double>(static_cast<int64_t>(whole * power + fraction)) / static_cast<double>(power);
  if (negative) value = -value;
  return !(exact & (digits[0] == '0') & (whole_size > 1));
}

}  // namespace headrace
