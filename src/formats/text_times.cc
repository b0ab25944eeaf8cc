#include "formats/text_times.h"

#include <chrono>

#include <absl/strings/strip.h>

#include "formats/text_numbers.h"

namespace headrace::formats {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;

// At least 100 unless both are digits.
inline unsigned TwoDigits(const char* text) {
  const unsigned tens = static_cast<unsigned char>(text[0]) - unsigned{'0'};
  const unsigned ones = static_cast<unsigned char>(text[1]) - unsigned{'0'};
  return ((tens > 9) | (ones > 9)) ? 100 : tens * 10 + ones;
}

inline bool TakeDate(std::string_view& text, int32_t& days) {
  if (text.size() < 10 || text[4] != '-' || text[7] != '-') return false;
  const unsigned century = TwoDigits(&text[0]);
  const unsigned year = TwoDigits(&text[2]);
  const std::chrono::year_month_day date(std::chrono::year(century * 100 + year),
                                         std::chrono::month(TwoDigits(&text[5])),
                                         std::chrono::day(TwoDigits(&text[8])));
  if (century > 99 || year > 99 || !date.ok()) return false;
  days = std::chrono::sys_days(date).time_since_epoch().count();
  text.remove_prefix(10);
  return true;
}

// Takes the digits after the point.
inline bool TakeFraction(std::string_view& text, int64_t per_second, int64_t& fraction) {
  static constexpr uint32_t kNanosPerUnit[] = {0,      100'000'000, 10'000'000, 1'000'000, 100'000,
                                               10'000, 1000,        100,        10,        1};
  size_t size = 0;
  uint32_t nanos = 0;
  for (; size < text.size() && size < 9 && text[size] >= '0' && text[size] <= '9'; ++size) {
    nanos = nanos * 10 + (text[size] - '0');
  }
  const int64_t scaled = int64_t{nanos * kNanosPerUnit[size]} * per_second;
  fraction = scaled / kNanosPerSecond;
  text.remove_prefix(size);
  return size > 0 && scaled % kNanosPerSecond == 0;
}

inline bool TakeTime(std::string_view& text, int64_t per_second, int64_t& value) {
  if (text.size() < 5 || text[2] != ':') return false;
  const unsigned hour = TwoDigits(&text[0]);
  const unsigned minute = TwoDigits(&text[3]);
  unsigned second = 0;
  int64_t fraction = 0;
  text.remove_prefix(5);
  if (text.size() >= 3 && text[0] == ':') {
    second = TwoDigits(&text[1]);
    text.remove_prefix(3);
    if (text.starts_with('.')) {
      text.remove_prefix(1);
      if (!TakeFraction(text, per_second, fraction)) return false;
    }
  }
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
