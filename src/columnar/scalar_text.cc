// The part of value_text.h that spells single numbers, times and UUIDs.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/civil_time.h>
#include <arrow/type.h>

#include "columnar/value_text.h"

namespace headrace {
namespace {

constexpr int64_t kSecondsPerDay = 86400;
constexpr int kMaxScale = 38;

template <typename Real>
void AppendShortest(Real value, std::string& out) {
  if (std::isnan(value)) {
    out += "nan";
    return;
  }
  const Real size = std::abs(value);
  const bool fixed = size == 0 || (size >= static_cast<Real>(1e-4) && size < static_cast<Real>(1e16));
  char text[48];
  char* end = std::to_chars(text, text + sizeof text, value,
                            fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  out.append(text, end);
  if (fixed && std::find(text, end, '.') == end) out += ".0";
}

void AppendDigits(int64_t value, int digits, std::string& out) {
  char text[10];
  for (int i = digits - 1; i >= 0; --i, value /= 10) text[i] = static_cast<char>('0' + value % 10);
  out.append(text, digits);
}

// The proleptic Gregorian calendar repeats every 400 years. Counting years from March puts the leap day last.
absl::CivilDay CivilDayOf(int64_t days) {
  constexpr int64_t kDaysPerCycle = 146097;
  days += 719468;  // Since 0000-03-01.
  const int64_t cycle = (days >= 0 ? days : days - kDaysPerCycle + 1) / kDaysPerCycle;
  const int64_t quarters = 4 * (days - cycle * kDaysPerCycle) + 3;
  const int64_t in_century = (quarters % kDaysPerCycle) | 3;
  const int64_t year = cycle * 400 + quarters / kDaysPerCycle * 100 + in_century / 1461;
  const int64_t fifths = in_century % 1461 / 4 * 5 + 2;
  return absl::CivilDay(year, fifths / 153 + 3, fifths % 153 / 5 + 1);
}

}  // namespace

void AppendReal(double value, std::string& out) { AppendShortest(value, out); }
void AppendReal(float value, std::string& out) { AppendShortest(value, out); }

void AppendDecimal(std::string unscaled, int scale, std::string& out) {
  if (unscaled[0] == '-') {
    out += '-';
    unscaled.erase(0, 1);
  }
  if (scale > 0 && scale <= kMaxScale) {
    if (std::ssize(unscaled) <= scale) unscaled.insert(0, scale + 1 - unscaled.size(), '0');
    unscaled.insert(unscaled.size() - scale, 1, '.');
  } else if (scale != 0) {
    absl::StrAppend(&unscaled, "e", -int64_t{scale});
  }
  out += unscaled;
}

int64_t TicksPerSecond(arrow::TimeUnit::type unit) {
  constexpr int64_t kTicks[] = {1, 1'000, 1'000'000, 1'000'000'000};
  return kTicks[unit];
}

void AppendDate(int64_t days, std::string& out) {
  if (std::abs(days) == std::numeric_limits<int32_t>::max()) {
    out += days < 0 ? "-infinity" : "infinity";
    return;
  }
  const absl::CivilDay day = CivilDayOf(days);
  const int64_t year = day.year() > 0 ? day.year() : 1 - day.year();
  if (year > 9999) absl::StrAppend(&out, year / 10000);
  AppendDigits(year % 10000, 4, out);
  out += '-';
  AppendDigits(day.month(), 2, out);
  out += '-';
  AppendDigits(day.day(), 2, out);
  if (day.year() <= 0) out += " (BC)";
}

void AppendTime(int64_t ticks, arrow::TimeUnit::type unit, std::string& out) {
  const int64_t per_second = TicksPerSecond(unit);
  const int64_t seconds = ticks / per_second;
  AppendDigits(seconds / 3600, 2, out);
  out += ':';
  AppendDigits(seconds / 60 % 60, 2, out);
  out += ':';
  AppendDigits(seconds % 60, 2, out);
  if (const int64_t fraction = ticks % per_second; fraction != 0) {
    out += '.';
    AppendDigits(fraction, 3 * unit, out);
    while (out.back() == '0') out.pop_back();
  }
}

void AppendTimestamp(int64_t ticks, const arrow::TimestampType& type, std::string& out) {
  constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  if (ticks == kInfinity || ticks == -kInfinity) {
    out += ticks < 0 ? "-infinity" : "infinity";
    return;
  }
  const int64_t per_day = kSecondsPerDay * TicksPerSecond(type.unit());
  const int64_t rest = ticks % per_day;
  AppendDate(ticks / per_day - (rest < 0 ? 1 : 0), out);
  out += ' ';
  AppendTime(rest < 0 ? rest + per_day : rest, type.unit(), out);
  if (!type.timezone().empty()) out += "+00";
}

void AppendUuid(std::string_view bytes, std::string& out) {
  std::string digits = absl::BytesToHexString(bytes);
  for (const int at : {20, 16, 12, 8}) digits.insert(at, 1, '-');
  out += digits;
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

}  // namespace headrace
