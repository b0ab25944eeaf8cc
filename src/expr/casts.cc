#include "expr/casts.h"

#include <cmath>

#include <absl/numeric/int128.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/array.h>

#include "base/text.h"
#include "expr/typing.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::expr {
namespace {

Evaluation::NoValue DoesNotFit(Evaluation& row, const TypePtr& from, Cell value, const TypePtr& to) {
  std::string text;
  AppendCell(from, value, text);
  if (IsText(from)) return row.Fail(absl::StrCat(Quoted(text), " is not ", DescribeType(*to)));
  return row.Fail(absl::StrCat(text, " is out of the range of ", SqlTypeName(*to)));
}

int ScaleOf(const TypePtr& type) { return IsDecimal(type) ? DigitsOf(type).scale : 0; }

template <typename Real>
double ExactAsReal(Int128 value, Int128 unit) {
  constexpr Int128 kExact = Int128{1} << std::numeric_limits<Real>::digits;
  if (unit == 1) return static_cast<Real>(value);
  if (value >= -kExact && value <= kExact) return static_cast<Real>(value) / static_cast<Real>(unit);
  const Int128 whole = value / unit;
  return static_cast<Real>(whole) + static_cast<Real>(value % unit) / static_cast<Real>(unit);
}

Kernel FromExact(const TypePtr& from, const TypePtr& to) {
  if (IsBoolean(to)) return ForEachRow([](Evaluation&, Int128 value) { return value != 0; });
  if (IsReal(to)) {
    const auto convert = to->id() == arrow::Type::FLOAT ? ExactAsReal<float> : ExactAsReal<double>;
    return ForEachRow([convert, unit = PowerOfTen(ScaleOf(from))](Evaluation&, Int128 value) {
      return convert(value, unit);
    });
  }
  const int shift = ScaleOf(to) - ScaleOf(from);
  return ForEachRow([=, limits = LimitsOf(to), factor = PowerOfTen(std::abs(shift))](Evaluation& row,
                                                                                     Int128 value) -> Int128 {
    Int128 result = shift < 0 ? DivideRounded(value, factor) : value;
    const bool overflows = shift > 0 && __builtin_mul_overflow(value, factor, &result);
    if (overflows || !limits.Hold(result)) return DoesNotFit(row, from, Cell(value), to);
    return result;
  });
}

Kernel FromReal(const TypePtr& from, const TypePtr& to) {
  if (IsBoolean(to)) return ForEachRow([](Evaluation&, double value) { return value != 0; });
  if (IsReal(to)) {
    return ForEachRow([=, narrows = to->id() == arrow::Type::FLOAT](Evaluation& row, double value) -> double {
      const double result = narrows ? static_cast<float>(value) : value;
      if (std::isinf(result) && !std::isinf(value)) return DoesNotFit(row, from, Cell(value), to);
      return result;
    });
  }
  const auto unit = static_cast<double>(PowerOfTen(ScaleOf(to)));
  return ForEachRow(
      [=, limits = LimitsOf(to), is_decimal = IsDecimal(to)](Evaluation& row, double value) -> Int128 {
        // DuckDB rounds halves to even for an integer, and away from zero for a decimal.
        const double rounded = is_decimal ? std::round(value * unit) : std::nearbyint(value);
        if (!(std::abs(rounded) < 1.7e38) || !limits.Hold(static_cast<Int128>(rounded)))
          return DoesNotFit(row, from, Cell(value), to);
        return static_cast<Int128>(rounded);
      });
}

int64_t TicksPerDay(const TypePtr& type) {
  return IsDate(type) ? 1 : 86'400 * TicksPerSecond(static_cast<const arrow::TimestampType&>(*type).unit());
}

// Moves microseconds from UTC to the clock of `zone`, or back.
Int128 InZone(Int128 micros, absl::TimeZone zone, bool to_utc) {
  const auto seconds = static_cast<int64_t>(DivideDown<Int128>(micros, kMicrosPerSecond));
  if (!to_utc) return micros + Int128{zone.At(absl::FromUnixSeconds(seconds)).offset} * kMicrosPerSecond;
  const int64_t utc = absl::ToUnixSeconds(zone.At(absl::CivilSecond(1970) + seconds).pre);
  return micros + Int128{utc - seconds} * kMicrosPerSecond;
}

// To a date, a timestamp or a time of day.
Kernel FromInstant(const TypePtr& from, const TypePtr& to, absl::TimeZone zone) {
  const int64_t source = TicksPerDay(from);
  const bool to_time = IsTime(to);
  const bool to_date = IsDate(to);
  const bool to_utc = HasZone(to);
  const bool moves = HasZone(from) != to_utc && zone != absl::UTCTimeZone();
  const int64_t target = to_time ? kMicrosPerDay : TicksPerDay(to);
  return ForEachRow(
      [=, finite = LimitsOf(from), limits = LimitsOf(to)](Evaluation& row, int64_t ticks) -> Int128 {
        if (!finite.Hold(ticks)) {
          if (to_time) return DoesNotFit(row, from, Cell(ticks), to);
          return ticks < 0 ? limits.min - 1 : limits.max + 1;
        }
        Int128 micros = source > kMicrosPerDay ? ticks / (source / kMicrosPerDay)
                                               : Int128{ticks} * (kMicrosPerDay / source);
        if (moves) micros = InZone(micros, zone, to_utc);
        if (to_time) return micros - DivideDown<Int128>(micros, kMicrosPerDay) * kMicrosPerDay;
        Int128 result = micros * (target / kMicrosPerDay);
        if (target < kMicrosPerDay)
          result = to_date ? DivideDown<Int128>(micros, kMicrosPerDay)
                           : DivideRounded(micros, kMicrosPerDay / target);
        if (!limits.Hold(result)) return DoesNotFit(row, from, Cell(ticks), to);
        return result;
      });
}

// A number with more decimals than `scale` is rounded.
bool ParseRounded(std::string_view text, int scale, Int128& value) {
  if (ParseDecimal(text, kMaxDecimalDigits, scale, value)) return true;
  const size_t point = text.find('.');
  if (point == std::string_view::npos || point + 1 + scale >= text.size()) return false;
  const std::string_view dropped = text.substr(point + 1 + scale);
  if (!std::ranges::all_of(dropped, absl::ascii_isdigit)) return false;
  // With a zero in place of what is dropped, there is a digit even in ".5".
  if (!ParseDecimal(absl::StrCat(text.substr(0, point + 1 + scale), "0"), kMaxDecimalDigits, scale, value))
    return false;
  if (dropped[0] >= '5') value += text[0] == '-' ? -1 : 1;
  return true;
}

// `parse` is bool(std::string_view, T&). It gets text that is trimmed, not empty, and followed by padding.
template <typename T, typename Parse>
Kernel Parsing(const TypePtr& to, const Parse& parse) {
  return ForEachRow([=](Evaluation& row, std::string_view text) -> T {
    std::string& padded = row.Scratch().append(absl::StripAsciiWhitespace(text));
    const size_t size = padded.size();
    padded.append(kTextPadding, '\0');
    if (T value = {}; size > 0 && parse(std::string_view(padded.data(), size), value)) return value;
    return DoesNotFit(row, arrow::utf8(), Cell(text), to);
  });
}

Kernel FromText(const TypePtr& to, absl::TimeZone zone) {
  if (IsBoolean(to))
    return Parsing<bool>(to,
                         [](std::string_view text, bool& value) { return ParseBoolean(text, false, value); });
  if (IsReal(to)) {
    return Parsing<double>(to,
                           [narrows = to->id() == arrow::Type::FLOAT](std::string_view text, double& value) {
                             if (!narrows) return ParseDouble(text, /*exact=*/false, value);
                             float narrow = 0;
                             const bool parsed = ParseFloat(text, narrow);
                             value = narrow;
                             return parsed;
                           });
  }
  if (IsNumber(to)) {
    return Parsing<Int128>(
        to, [scale = ScaleOf(to), limits = LimitsOf(to)](std::string_view text, Int128& value) {
          return ParseRounded(text, scale, value) && limits.Hold(value);
        });
  }
  if (IsInterval(to)) return Parsing<Interval>(to, ParseInterval);
  if (IsInstant(to) || IsTime(to)) {
    const TextStyle style = {.zone = HasZone(to) ? std::optional(zone) : std::nullopt};
    const int64_t per_second = IsDate(to) || IsTime(to) ? kMicrosPerSecond : TicksPerDay(to) / 86'400;
    const auto parse = [=](std::string_view text, int64_t& value) {
      if (IsTime(to)) return ParseTime(text, style, per_second, value);
      if (int32_t days = 0; IsDate(to) && ParseDate(text, style, days)) {
        value = days;
        return true;
      }
      if (!ParseTimestamp(text, style, per_second, HasZone(to), value)) return false;
      if (IsDate(to)) value = DivideDown(value, kMicrosPerDay);
      return true;
    };
    return Parsing<int64_t>(to, [=](std::string_view text, int64_t& value) {
      if (parse(text, value)) return true;
      const std::string cut = TruncateTimeText(text, per_second);
      return per_second >= kMicrosPerSecond && parse({cut.data(), cut.size() - kTextPadding}, value);
    });
  }
  if (FormOf(*to) != Form::kBytes) return nullptr;
  // JSON, blobs and UUIDs are rare enough to go through an array for each value.
  return ForEachRow([to](Evaluation& row, std::string_view text) -> std::string_view {
    const arrow::Result<ArrayPtr> parsed = ParseStrings(*ArrayOf(arrow::utf8(), Cell(text)).ValueOrDie(), to);
    if (!parsed.ok()) return DoesNotFit(row, arrow::utf8(), Cell(text), to);
    Values one(1);
    ReadCells(*(*parsed)->data(), 0, one);
    return row.Keep(one.cells[0].As<std::string_view>());
  });
}

// Null if there is no such cast.
Kernel KernelOfCast(const TypePtr& from, const TypePtr& to, absl::TimeZone zone) {
  if (FormOf(*from) == Form::kNone || FormOf(*to) == Form::kNone) return nullptr;
  if (to->id() == arrow::Type::STRING) {
    if (IsText(from)) return ForEachRow([](Evaluation&, Cell text) { return text; });
    return ForEachRow([from](Evaluation& row, Cell value) {
      std::string& text = row.Scratch();
      AppendCell(from, value, text);
      return row.Keep(text);
    });
  }
  if (IsText(from)) return FromText(to, zone);
  if ((IsNumber(from) || IsBoolean(from)) && (IsNumber(to) || IsBoolean(to)))
    return IsReal(from) ? FromReal(from, to) : FromExact(from, to);
  if (IsInstant(from) && (IsInstant(to) || (IsTime(to) && !IsDate(from)))) return FromInstant(from, to, zone);
  return nullptr;
}

}  // namespace

void AppendCell(const TypePtr& type, Cell value, std::string& out) {
  if (IsText(type)) {
    out += value.As<std::string_view>();
  } else if (IsInteger(type)) {
    absl::StrAppend(&out, absl::int128(value.As<Int128>()));
  } else if (IsDecimal(type)) {
    const size_t start = out.size();
    const Digits digits = DigitsOf(type);
    AppendDecimal(absl::StrCat(absl::int128(value.As<Int128>())), digits.scale, out);
    // DuckDB prints a decimal whose type has no whole digits as .5, and not as 0.5.
    if (digits.all == digits.scale) out.erase(out.find('0', start), 1);
  } else if (type->id() == arrow::Type::DOUBLE) {
    AppendReal(value.As<double>(), out);
  } else if (IsDate(type)) {
    AppendDate(value.As<int64_t>(), out);
  } else if (type->id() == arrow::Type::TIMESTAMP) {
    AppendTimestamp(value.As<int64_t>(), static_cast<const arrow::TimestampType&>(*type), out);
  } else {
    AppendText(*ArrayOf(type, value).ValueOrDie(), 0, out);
  }
}

NodePtr CastNode(const NodePtr& value, const TypePtr& to, absl::TimeZone zone, size_t position,
                 bool may_fail) {
  const TypePtr& from = value->type;
  if (from->Equals(*to) && !value->is_literal) return value;
  if (IsUntyped(from)) return ConstantNode(to, std::nullopt, position);
  if (from->Equals(*to)) return ConstantNode(to, value->value(), position);
  Kernel kernel = KernelOfCast(from, to, zone);
  if (!kernel) return nullptr;
  const bool keeps_order =
      (IsNumber(from) && IsNumber(to)) || (IsInstant(from) && IsInstant(to) && zone == absl::UTCTimeZone());
  return Folded({.name = "cast",
                 .type = to,
                 .position = position,
                 .arguments = {value},
                 .kernel = std::move(kernel),
                 .keeps_order = keeps_order,
                 .may_fail = may_fail});
}

}  // namespace headrace::expr
