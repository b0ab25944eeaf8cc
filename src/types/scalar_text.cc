// The part of value_text.h that spells single numbers, times and UUIDs.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace {
namespace {

constexpr int64_t kSecondsPerDay = 86400;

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
  out.append(text, end - text);
  if (fixed && std::find(text, end, '.') == end) out += ".0";
}

// Each Put function writes at `out`, and returns the end of what it wrote.

template <int kDigits>
char* PutDigits(uint32_t value, char* out) {
  for (int i = kDigits - 1; i >= 0; --i, value /= 10) out[i] = static_cast<char>('0' + value % 10);
  return out + kDigits;
}

// The proleptic Gregorian calendar repeats every 400 years. Counting years from March puts the leap day last.
char* PutDate(int64_t days, char* out) {
  constexpr int64_t kDaysPerCycle = 146097;
  days += 719468;  // Since 0000-03-01.
  const int64_t cycle = (days >= 0 ? days : days - kDaysPerCycle + 1) / kDaysPerCycle;
  const auto quarters = static_cast<uint32_t>(4 * (days - cycle * kDaysPerCycle) + 3);
  const uint32_t in_century = (quarters % kDaysPerCycle) | 3;
  const uint32_t fifths = in_century % 1461 / 4 * 5 + 2;
  const uint32_t month = fifths / 153 + 2;  // From 0, and past 11 in January and February.
  const int64_t year = cycle * 400 + quarters / kDaysPerCycle * 100 + in_century / 1461 + month / 12;
  const int64_t shown = year > 0 ? year : 1 - year;
  if (shown > 9999) out = std::to_chars(out, out + 16, shown / 10000).ptr;
  out = PutDigits<4>(shown % 10000, out);
  *out++ = '-';
  out = PutDigits<2>(month % 12 + 1, out);
  *out++ = '-';
  out = PutDigits<2>(fifths % 153 / 5 + 1, out);
  return year > 0 ? out : std::copy_n(" (BC)", 5, out);
}

char* PutTime(uint64_t nanoseconds, char* out) {
  const auto seconds = static_cast<uint32_t>(nanoseconds / kNanosPerSecond);
  out = PutDigits<2>(seconds / 3600, out);
  *out++ = ':';
  out = PutDigits<2>(seconds / 60 % 60, out);
  *out++ = ':';
  out = PutDigits<2>(seconds % 60, out);
  if (nanoseconds % kNanosPerSecond == 0) return out;
  *out++ = '.';
  out = PutDigits<9>(nanoseconds % kNanosPerSecond, out);
  while (out[-1] == '0') --out;
  return out;
}

uint64_t ToNanoseconds(int64_t ticks, arrow::TimeUnit::type unit) {
  return static_cast<uint64_t>(ticks) *
         TicksPerSecond(static_cast<arrow::TimeUnit::type>(arrow::TimeUnit::NANO - unit));
}

}  // namespace

void AppendReal(double value, std::string& out) { AppendShortest(value, out); }
void AppendReal(float value, std::string& out) { AppendShortest(value, out); }

void AppendDecimal(std::string unscaled, int scale, std::string& out) {
  if (unscaled[0] == '-') {
    out += '-';
    unscaled.erase(0, 1);
  }
  if (scale > 0 && scale <= kMaxDecimalDigits) {
    if (std::ssize(unscaled) <= scale) unscaled.insert(0, scale + 1 - unscaled.size(), '0');
    unscaled.insert(unscaled.size() - scale, 1, '.');
  } else if (scale != 0) {
    absl::StrAppend(&unscaled, "e", -int64_t{scale});
  }
  out += unscaled;
}

void AppendDate(int64_t days, std::string& out) {
  if (std::abs(days) == std::numeric_limits<int32_t>::max()) {
    out += days < 0 ? "-infinity" : "infinity";
    return;
  }
  char text[32];
  out.append(text, PutDate(days, text) - text);
}

void AppendTime(int64_t ticks, arrow::TimeUnit::type unit, std::string& out) {
  char text[32];
  out.append(text, PutTime(ToNanoseconds(ticks, unit), text) - text);
}

void AppendTimestamp(int64_t ticks, const arrow::TimestampType& type, std::string& out) {
  constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  if (ticks == kInfinity || ticks == -kInfinity) {
    out += ticks < 0 ? "-infinity" : "infinity";
    return;
  }
  const int64_t per_day = kSecondsPerDay * TicksPerSecond(type.unit());
  const int64_t rest = ticks % per_day;
  char text[64];
  char* end = PutDate(ticks / per_day - (rest < 0 ? 1 : 0), text);
  *end++ = ' ';
  out.append(text, PutTime(ToNanoseconds(rest < 0 ? rest + per_day : rest, type.unit()), end) - text);
  if (!type.timezone().empty()) out += "+00";
}

void AppendUuid(std::string_view bytes, std::string& out) {
  std::string digits = absl::BytesToHexString(bytes);
  for (const int at : {20, 16, 12, 8}) digits.insert(at, 1, '-');
  out += digits;
}

}  // namespace headrace
