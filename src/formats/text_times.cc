#include "formats/text_times.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include <absl/strings/strip.h>

#include "formats/text_numbers.h"

namespace headrace::formats {
namespace {

constexpr uint64_t kNanosPerSecond = 1'000'000'000;

// At least 100 unless both are digits.
inline unsigned TwoDigits(const char* text) {
  const unsigned tens = static_cast<unsigned char>(text[0]) - unsigned{'0'};
  const unsigned ones = static_cast<unsigned char>(text[1]) - unsigned{'0'};
  return ((tens > 9) | (ones > 9)) ? 100 : tens * 10 + ones;
}

// Checks eight bytes at once against `shape`, in which 0 stands for any digit. Each byte of `pairs` is then
// the number that its digit and the next one spell.
[[gnu::always_inline]] inline bool MatchShape(const char* text, const char (&shape)[9], uint64_t& pairs) {
  uint64_t slack = 0;  // What a byte can take without passing 15: 6 for a digit, and 15 for an exact match.
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) slack |= uint64_t{shape[i] == '0' ? 6U : 15U} << 8 * i;
  const uint64_t digits = LoadLittleEndian(text) ^ LoadLittleEndian(shape);
  pairs = digits * 10 + (digits >> 8);
  return (((digits + slack) | digits) & 0xf0f0f0f0f0f0f0f0) == 0;
}

constexpr unsigned PairAt(uint64_t pairs, int index) { return pairs >> 8 * index & 0xff; }

[[gnu::always_inline]] inline bool TakeDate(std::string_view& text, int32_t& days) {
  uint64_t start = 0;
  uint64_t end = 0;
  if (text.size() < 10 || !MatchShape(&text[0], "0000-00-", start) ||
      !MatchShape(&text[2], "00-00-00", end)) {
    return false;
  }
  const std::chrono::year_month_day date(std::chrono::year(PairAt(start, 0) * 100 + PairAt(start, 2)),
                                         std::chrono::month(PairAt(end, 3)),
                                         std::chrono::day(PairAt(end, 6)));
  // Every month has 28 days, and the full check is slow.
  if ((PairAt(end, 3) - 1 >= 12 || PairAt(end, 6) - 1 >= 28) && !date.ok()) return false;
  days = std::chrono::sys_days(date).time_since_epoch().count();
  text.remove_prefix(10);
  return true;
}

// Takes the digits after the point, nine at most.
[[gnu::always_inline]] inline bool TakeFraction(std::string_view& text, int64_t per_second,
                                                int64_t& fraction) {
  static constexpr uint64_t kNanosPerUnit[] = {0,      100'000'000, 10'000'000, 1'000'000, 100'000,
                                               10'000, 1000,        100,        10};
  const char* const start = text.data();
  const uint64_t digits = LoadLittleEndian(start) ^ 0x3030303030303030;
  const uint64_t others = ((digits + 0x0606060606060606) | digits) & 0xf0f0f0f0f0f0f0f0;
  size_t size = std::min<size_t>(std::countr_zero(others) / 8, text.size());
  uint64_t nanos = 0;
  if (size == 0 || !ParseEightDigits(start, size, nanos)) return false;
  nanos *= kNanosPerUnit[size];
  if (size == 8 && text.size() > 8 && text[8] >= '0' && text[8] <= '9') nanos += text[size++] - '0';
  text.remove_prefix(size);
  fraction = nanos * per_second / kNanosPerSecond;
  return nanos * per_second % kNanosPerSecond == 0;
}

[[gnu::always_inline]] inline bool TakeTime(std::string_view& text, int64_t per_second, int64_t& value) {
  uint64_t pairs = 0;
  int64_t fraction = 0;
  if (text.size() >= 8 && MatchShape(&text[0], "00:00:00", pairs)) {
    text.remove_prefix(8);
    if (absl::ConsumePrefix(&text, ".") && !TakeFraction(text, per_second, fraction)) return false;
  } else if (text.size() >= 5 && text[2] == ':') {
    pairs = TwoDigits(&text[0]) | TwoDigits(&text[3]) << 24;
    text.remove_prefix(5);
  } else {
    return false;
  }
  const unsigned hour = PairAt(pairs, 0);
  const unsigned minute = PairAt(pairs, 3);
  const unsigned second = PairAt(pairs, 6);
  value = (hour * 3600 + minute * 60 + second) * per_second + fraction;
  return hour < 24 && minute < 60 && second < 60;
}

bool ParseZone(std::string_view text, int& seconds_east) {
  absl::ConsumePrefix(&text, " ");
  if (text == "Z" || text == "z" || text == "UTC") return true;
  if (text.size() < 3 || (text[0] != '+' && text[0] != '-')) return false;
  const bool has_minutes = text.size() == 5 || (text.size() == 6 && text[3] == ':');
  const unsigned hours = TwoDigits(&text[1]);
  const unsigned minutes = has_minutes ? TwoDigits(&text[text.size() - 2]) : 0;
  seconds_east = static_cast<int>(hours * 3600 + minutes * 60) * (text[0] == '-' ? -1 : 1);
  return (has_minutes || text.size() == 3) && hours < 24 && minutes < 60;
}

}  // namespace

bool ParseDate(std::string_view text, int32_t& days) { return TakeDate(text, days) && text.empty(); }

bool ParseTime(std::string_view text, int64_t per_second, int64_t& value) {
  return TakeTime(text, per_second, value) && text.empty();
}

bool ParseTimestamp(std::string_view text, int64_t per_second, int64_t& value, bool& zoned) {
  int32_t days = 0;
  int64_t time = 0;
  int seconds_east = 0;
  if (!TakeDate(text, days)) return false;
  if (!text.empty()) {
    if (text[0] != ' ' && text[0] != 'T') return false;
    text.remove_prefix(1);
    if (!TakeTime(text, per_second, time)) return false;
  }
  zoned = !text.empty();
  if (zoned && !ParseZone(text, seconds_east)) return false;
  const Int128 wide = Int128{int64_t{days} * 86'400 - seconds_east} * per_second + time;
  value = static_cast<int64_t>(wide);
  return value == wide;
}

}  // namespace headrace::formats
