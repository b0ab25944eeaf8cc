#include "types/text_times.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "types/logical_type.h"
#include "types/text_dates.h"
#include "types/text_numbers.h"

namespace headrace {
namespace {

// The number that two digits spell, or 100 if either is not a digit.
inline unsigned TwoDigits(const char* text) {
  const unsigned tens = static_cast<unsigned char>(text[0]) - unsigned{'0'};
  const unsigned ones = static_cast<unsigned char>(text[1]) - unsigned{'0'};
  return ((tens > 9) | (ones > 9)) ? 100 : tens * 10 + ones;
}

// Checks eight bytes at once against `shape`, in which 0 stands for any digit. Each byte of `pairs` is then
// the number that its digit and the next one spell.
[[gnu::always_inline]] inline bool MatchShape(const char* text, const char (&shape)[9], uint64_t& pairs) {
  // After the XOR, a digit is 0 to 9 and a matching separator is 0. Adding 6 to the first and 15 to the
  // second stays below 16, whereas any wrong byte sets one of its upper four bits.
  uint64_t slack = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) slack |= uint64_t{shape[i] == '0' ? 6U : 15U} << 8 * i;
  const uint64_t digits = LoadRaw<uint64_t>(text) ^ LoadRaw<uint64_t>(shape);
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
  const char* const start = text.data();
  const uint64_t digits = LoadRaw<uint64_t>(start) ^ 0x3030303030303030;
  const uint64_t others = ((digits + 0x0606060606060606) | digits) & 0xf0f0f0f0f0f0f0f0;
  size_t size = std::min<size_t>(std::countr_zero(others) / 8, text.size());
  if (size == 0) return false;
  // With zeros after its digits, the fraction counts tens of nanoseconds.
  uint64_t nanos = 10 * NumberOfDigits(digits & ~uint64_t{0} >> (64 - 8 * size));
  if (size == 8 && text.size() > 8 && text[8] >= '0' && text[8] <= '9') nanos += text[size++] - '0';
  text.remove_prefix(size);
  fraction = nanos * per_second / uint64_t{kNanosPerSecond};
  return nanos * per_second % uint64_t{kNanosPerSecond} == 0;
}

[[gnu::always_inline]] inline bool TakeTime(std::string_view& text, int64_t per_second, int64_t& value) {
  uint64_t pairs = 0;
  int64_t fraction = 0;
  if (text.size() >= 8 && MatchShape(&text[0], "00:00:00", pairs)) {
    text.remove_prefix(8);
    if (text.starts_with('.')) {
      text.remove_prefix(1);
      if (!TakeFraction(text, per_second, fraction)) return false;
    }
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

// Also 9:30, a comma before the fraction, and AM or PM.
[[gnu::noinline]] bool TakeAnyTime(std::string_view& text, int64_t per_second, int64_t& value) {
  std::array<char, 24 + kTextPadding> plain{};
  const size_t lacking = text.size() > 1 && text[1] == ':';
  plain[0] = '0';
  const size_t size = lacking + text.copy(&plain[lacking], 23);
  if (plain[8] == ',') plain[8] = '.';
  std::string_view rest(plain.data(), size);
  if (!TakeTime(rest, per_second, value)) return false;
  text.remove_prefix(size - rest.size() - lacking);

  rest = text;
  if (!absl::ConsumePrefix(&rest, " ")) absl::ConsumePrefix(&rest, "\u202f");
  const bool afternoon = absl::StartsWithIgnoreCase(rest, "pm");
  if (!afternoon && !absl::StartsWithIgnoreCase(rest, "am")) return true;
  text = rest.substr(2);
  const int64_t per_hour = 3600 * per_second;
  if (value < per_hour || value >= 13 * per_hour) return false;
  value = value % (12 * per_hour) + (afternoon ? 12 * per_hour : 0);
  return true;
}

// Z, UTC, GMT, or an offset such as +02, +0200, +02:00 or +00:53:28. DuckDB prints the last for old local
// times. Other names are refused, because CST and IST each stand for several zones.
[[gnu::noinline]] bool ParseZone(std::string_view text, int& seconds_east) {
  absl::ConsumePrefix(&text, " ");
  if (text == "Z" || text == "z") return true;
  if ((absl::ConsumePrefix(&text, "UTC") || absl::ConsumePrefix(&text, "GMT")) && text.empty()) return true;
  if (text.size() < 3 || (text[0] != '+' && text[0] != '-')) return false;
  const int sign = text[0] == '-' ? -1 : 1;
  const bool has_seconds = text.size() == 9 && text[3] == ':' && text[6] == ':';
  const unsigned seconds = has_seconds ? TwoDigits(&text[7]) : 0;
  if (has_seconds) text.remove_suffix(3);
  const bool has_minutes = text.size() == 5 || (text.size() == 6 && text[3] == ':');
  const unsigned hours = TwoDigits(&text[1]);
  const unsigned minutes = has_minutes ? TwoDigits(&text[text.size() - 2]) : 0;
  seconds_east = sign * static_cast<int>(hours * 3600 + minutes * 60 + seconds);
  return (has_minutes || text.size() == 3) && hours < 24 && minutes < 60 && seconds < 60;
}

// ISO 8601 allows a time to be an hour alone, as in 2026-01-01T12Z.
bool TakeHour(std::string_view& text, int64_t per_second, int64_t& value) {
  if (text.size() < 2 || TwoDigits(&text[0]) >= 24) return false;
  value = TwoDigits(&text[0]) * 3600 * per_second;
  text.remove_prefix(2);
  return true;
}

[[gnu::always_inline]] inline bool TakeStyledDate(std::string_view& text, const TextStyle& style,
                                                  int32_t& days) {
  if (style.date_format.empty()) [[likely]] {
    std::string_view rest = text;
    if (TakeDate(rest, days) && !(rest.size() > 1 && rest[1] == '(' && rest[0] == ' ')) {
      text = rest;
      return true;
    }
  }
  return TakeAnyDate(text, style, days);
}

// The ends of a type's range, as DuckDB and PostgreSQL spell them.
template <typename T>
[[gnu::noinline]] bool ParseInfinity(std::string_view text, const TextStyle& style, T& value) {
  value = absl::ConsumePrefix(&text, "-") ? -std::numeric_limits<T>::max() : std::numeric_limits<T>::max();
  return !style.exact && text == "infinity";
}

[[gnu::noinline]] bool MoveBetweenZones(const absl::TimeZone& zone, bool to_utc, int64_t& seconds) {
  if (!to_utc) {
    seconds += zone.At(absl::FromUnixSeconds(seconds)).offset;
    return true;
  }
  // Around a change of daylight saving time, take the first of a time that comes twice, and refuse a time
  // that the clocks skip.
  const absl::TimeZone::TimeInfo time = zone.At(absl::CivilSecond() + seconds);
  seconds = absl::ToUnixSeconds(time.pre);
  return time.kind != absl::TimeZone::TimeInfo::SKIPPED;
}

struct IntervalUnit {
  std::string_view names[3];  // Each may also end in "s".
  int64_t months = 0;
  int64_t days = 0;
  int64_t nanos = 0;
};
// Milliseconds come before minutes, so that "ms" is not taken for the plural of "m".
constexpr IntervalUnit kIntervalUnits[] = {{{"day", "d"}, 0, 1},
                                           {{"month", "mon"}, 1},
                                           {{"year", "yr", "y"}, 12},
                                           {{"quarter"}, 3},
                                           {{"week", "w"}, 0, 7},
                                           {{"millisecond", "msec", "ms"}, 0, 0, 1'000'000},
                                           {{"microsecond", "usec", "us"}, 0, 0, 1000},
                                           {{"hour", "hr", "h"}, 0, 0, 3600 * kNanosPerSecond},
                                           {{"minute", "min", "m"}, 0, 0, 60 * kNanosPerSecond},
                                           {{"second", "sec", "s"}, 0, 0, kNanosPerSecond}};

const IntervalUnit* TakeIntervalUnit(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const std::string_view word(text.begin(), std::ranges::find_if_not(text, absl::ascii_isalpha));
  text.remove_prefix(word.size());
  const bool plural = word.size() > 1 && absl::ascii_tolower(word.back()) == 's';
  for (const IntervalUnit& unit : kIntervalUnits) {
    for (const std::string_view name : unit.names) {
      const bool fits = name.size() == word.size() || (plural && name.size() + 1 == word.size());
      if (fits && !name.empty() && absl::StartsWithIgnoreCase(word, name)) return &unit;
    }
  }
  return nullptr;
}

// Takes the :MM[:SS[.F]] that follows an interval's hours, of which there may be any number.
bool TakeMinutes(std::string_view& text, int64_t& nanos) {
  std::array<char, 24 + kTextPadding> clock{'0', '0'};
  const size_t size = 2 + text.copy(&clock[2], 22);
  std::string_view rest(clock.data(), size);
  if (!TakeTime(rest, kNanosPerSecond, nanos)) return false;
  text.remove_prefix(size - rest.size() - 2);
  return text.empty() || text[0] == ' ';
}

}  // namespace

bool ParseDate(std::string_view text, const TextStyle& style, int32_t& days) {
  if (!TakeStyledDate(text, style, days)) return ParseInfinity(text, style, days);
  if (text.empty()) return true;
  // Spreadsheets and pandas give every date a midnight.
  int64_t time = 0;
  return !style.exact && (absl::ConsumePrefix(&text, " ") || absl::ConsumePrefix(&text, "T")) &&
         TakeAnyTime(text, 1, time) && time == 0 && text.empty();
}

bool ParseTime(std::string_view text, const TextStyle& style, int64_t per_second, int64_t& value) {
  // Don't guess a time from "12:30", which is as likely to be a score or a duration.
  if (style.exact && text.size() < 7) return false;
  std::string_view rest = text;
  if (TakeTime(rest, per_second, value) && rest.empty()) return true;
  if (style.stored && text == "24:00:00") {
    value = 86'400 * per_second;
    return true;
  }
  return TakeAnyTime(text, per_second, value) && text.empty();
}

bool ParseTimestamp(std::string_view text, const TextStyle& style, int64_t per_second, bool with_zone,
                    int64_t& value) {
  int32_t days = 0;
  int64_t time = 0;
  int seconds_east = 0;
  if (!TakeStyledDate(text, style, days)) return ParseInfinity(text, style, value);
  bool zoned = false;
  if (!text.empty()) {
    if (text[0] == ' ' || text[0] == 'T') {
      text.remove_prefix(1);
    } else if (!absl::ConsumePrefix(&text, ", ")) {
      return false;
    }
    std::string_view zone = text;
    if (!TakeTime(zone, per_second, time) || !(zone.empty() || ParseZone(zone, seconds_east))) [[unlikely]] {
      zone = text;
      const bool has_minutes = text.substr(0, 3).find(':') != std::string_view::npos;
      const bool taken =
          has_minutes || style.exact ? TakeAnyTime(zone, per_second, time) : TakeHour(zone, per_second, time);
      if (!taken || !(zone.empty() || ParseZone(zone, seconds_east))) return false;
    }
    zoned = !zone.empty();
  }
  int64_t seconds = int64_t{days} * 86'400 - seconds_east;
  if (zoned != with_zone) {
    if (style.exact || (zoned && !style.zone)) return false;
    seconds += time / per_second;
    time %= per_second;
    if (style.zone && !MoveBetweenZones(*style.zone, with_zone, seconds)) return false;
  }
  const Int128 wide = Int128{seconds} * per_second + time;
  value = static_cast<int64_t>(wide);
  // The largest value stands for infinity. In nanoseconds it is also pandas' last time, and so is let
  // through.
  const bool is_infinity = per_second < 1'000'000'000 && value == std::numeric_limits<int64_t>::max();
  return value == wide && !is_infinity;
}

std::string TruncateTimeText(std::string_view text, int64_t per_second) {
  std::string result(text);
  const size_t point = text.find_first_of(".,", std::min(text.find(':'), text.size()));
  if (point != std::string_view::npos) {
    const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
    size_t kept_end = per_second > 1 ? point + 1 : point;
    for (; per_second > 1; per_second /= 10) ++kept_end;
    if (kept_end < end) result.erase(kept_end, end - kept_end);
  }
  return result.append(kTextPadding, '\0');
}

bool ParseInterval(std::string_view text, Interval& value) {
  Int128 months = 0;
  Int128 days = 0;
  Int128 nanos = 0;
  do {
    const bool negative = absl::ConsumePrefix(&text, "-");
    if (!negative) absl::ConsumePrefix(&text, "+");
    const Int128 sign = negative ? -1 : 1;
    uint32_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc()) return false;
    text.remove_prefix(end - text.data());
    if (text.starts_with(':')) {
      int64_t within_hour = 0;
      if (!TakeMinutes(text, within_hour)) return false;
      nanos += sign * (Int128{count} * 3600 * kNanosPerSecond + within_hour);
    } else if (const IntervalUnit* unit = TakeIntervalUnit(text)) {
      months += sign * count * unit->months;
      days += sign * count * unit->days;
      nanos += sign * count * unit->nanos;
    } else {
      return false;
    }
    text = absl::StripLeadingAsciiWhitespace(text);
  } while (!text.empty());
  value = {static_cast<int32_t>(months), static_cast<int32_t>(days), static_cast<int64_t>(nanos)};
  return value.months == months && value.days == days && value.nanoseconds == nanos;
}

}  // namespace headrace
