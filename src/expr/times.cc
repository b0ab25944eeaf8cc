// The functions of dates, timestamps and intervals. Most first cast their argument to a TIMESTAMP, and so
// work on microseconds since 1970, by the clock of the options' zone.

#include <chrono>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "expr/binder.h"
#include "expr/casts.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

namespace chrono = std::chrono;
using Text = std::string_view;

constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
constexpr int64_t kMicrosPerHour = 60 * kMicrosPerMinute;
// The standard library's calendar ends in the year 32767.
constexpr int64_t kCalendarMicros = int64_t{30'000} * 365 * kMicrosPerDay;
constexpr char kOutOfRange[] = "the time is out of range";

bool IsInfinite(int64_t micros) { return micros == INT64_MAX || micros <= -INT64_MAX; }
bool IsInCalendar(Int128 micros) { return micros > -kCalendarMicros && micros < kCalendarMicros; }
int64_t DaysOf(int64_t micros) { return DivideDown(micros, kMicrosPerDay); }
int64_t TimeOfDay(int64_t micros) { return micros - DaysOf(micros) * kMicrosPerDay; }
chrono::year_month_day DateOf(int64_t micros) { return chrono::sys_days(chrono::days(DaysOf(micros))); }
int64_t MicrosOf(chrono::sys_days day) { return day.time_since_epoch().count() * kMicrosPerDay; }
int64_t YearOf(int64_t micros) { return static_cast<int>(DateOf(micros).year()); }
int64_t MonthOf(int64_t micros) { return static_cast<unsigned>(DateOf(micros).month()); }
int64_t MonthsOf(int64_t micros) { return YearOf(micros) * 12 + MonthOf(micros) - 1; }  // Since the year 0.
int64_t IsoWeekdayOf(int64_t micros) { return chrono::weekday(DateOf(micros)).iso_encoding(); }
int64_t DayOfYear(int64_t micros) { return DaysOf(micros - MicrosOf(DateOf(micros).year() / 1 / 1)) + 1; }

chrono::year_month MonthNumbered(int64_t months) { return chrono::year(0) / 1 + chrono::months(months); }

struct Part {
  Text name;
  int64_t (*of)(int64_t micros);
};
constexpr Part kParts[] = {
    {"year", YearOf},
    {"quarter", [](int64_t t) { return (MonthOf(t) + 2) / 3; }},
    {"month", MonthOf},
    // A week belongs to the year of its Thursday.
    {"week", [](int64_t t) { return (DayOfYear(t + (4 - IsoWeekdayOf(t)) * kMicrosPerDay) + 6) / 7; }},
    {"day", [](int64_t t) -> int64_t { return static_cast<unsigned>(DateOf(t).day()); }},
    {"dayofyear", DayOfYear},
    {"dayofweek", [](int64_t t) { return IsoWeekdayOf(t) % 7; }},
    {"isodow", IsoWeekdayOf},
    {"hour", [](int64_t t) { return TimeOfDay(t) / kMicrosPerHour; }},
    {"minute", [](int64_t t) { return TimeOfDay(t) / kMicrosPerMinute % 60; }},
    {"second", [](int64_t t) { return TimeOfDay(t) / kMicrosPerSecond % 60; }},
};

// A unit is so many months, days or microseconds.
struct Unit {
  // How many whole units lie between some fixed start and the time.
  int64_t Count(int64_t time) const {
    if (months > 0) return DivideDown(MonthsOf(time), months);
    return DivideDown(time - start(), length());
  }
  int64_t StartOf(int64_t count) const {
    return months > 0 ? MicrosOf(MonthNumbered(count * months) / 1) : count * length() + start();
  }
  int64_t length() const { return days * kMicrosPerDay + micros; }
  int64_t start() const { return days == 7 ? 4 * kMicrosPerDay : 0; }  // Weeks start on a Monday.

  Text name;
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
};
constexpr Unit kUnits[] = {{"year", 12},
                           {"quarter", 3},
                           {"month", 1},
                           {"week", 0, 7},
                           {"day", 0, 1},
                           {"hour", 0, 0, kMicrosPerHour},
                           {"minute", 0, 0, kMicrosPerMinute},
                           {"second", 0, 0, kMicrosPerSecond},
                           {"millisecond", 0, 0, 1000},
                           {"microsecond", 0, 0, 1}};

// Takes the first argument off the call, and returns its text in lower case and in the singular.
absl::StatusOr<std::string> TakeUnitName(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string name, call.ConstantText(0));
  call.arguments.erase(call.arguments.begin());
  return std::string(absl::StripSuffix(absl::AsciiStrToLower(name), "s"));
}

absl::StatusOr<Unit> TakeUnit(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string name, TakeUnitName(call));
  const Unit* const unit = std::ranges::find(kUnits, name, &Unit::name);
  if (unit == std::end(kUnits))
    return call.Refuse(Quoted(name) + " is not a unit, such as 'month', 'day' or 'hour'");
  return *unit;
}

// The result as a TIMESTAMPTZ, if `like` is one.
NodePtr WithZoneOf(const TypePtr& like, const Call& call, const NodePtr& result) {
  return HasZone(like) ? CastNode(result, TimestampTz(), call.options.zone, call.position) : result;
}

BindResult BindPart(const Part& part, Call& call) {
  const bool is_of_clock = part.name == "hour" || part.name == "minute" || part.name == "second";
  if (!IsTime(call.type(0)) || !is_of_clock) HEADRACE_RETURN_IF_ERROR(call.Coerce(0, Timestamp()));
  const Kernel kernel = ForEachRow([part](Evaluation& row, int64_t time) -> int64_t {
    if (IsInfinite(time)) return row.Null();
    if (!IsInCalendar(time)) return row.Fail(kOutOfRange);
    return part.of(time);
  });
  return call.Make(arrow::int64(), kernel, /*keeps_order=*/part.name == "year");
}

BindResult BindNamedPart(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(std::string name, TakeUnitName(call));
  if (name == "dow") name = "dayofweek";
  if (name == "doy") name = "dayofyear";
  if (name != "epoch" && std::ranges::count(kParts, name, &Part::name) == 0)
    return call.Refuse(Quoted(name) + " is not a part of a time, such as 'year' or 'hour'");
  return call.As(name, call.arguments);
}

BindResult BindTruncate(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const Unit unit, TakeUnit(call));
  const TypePtr given = call.type(0);
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, Timestamp()));
  const Kernel kernel = ForEachRow([unit](Evaluation& row, int64_t time) -> int64_t {
    if (IsInfinite(time)) return time;
    if (!IsInCalendar(time)) return row.Fail(kOutOfRange);
    return unit.StartOf(unit.Count(time));
  });
  return WithZoneOf(given, call, call.Make(Timestamp(), kernel, /*keeps_order=*/true));
}

// How many starts of the unit lie between two times. For weeks, DuckDB divides the days by seven.
BindResult BindDifference(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const Unit unit, TakeUnit(call));
  for (const size_t i : {0, 1}) HEADRACE_RETURN_IF_ERROR(call.Coerce(i, Timestamp()));
  return call.Make(arrow::int64(), ForEachRow([unit](Evaluation& row, int64_t from, int64_t to) -> int64_t {
                     if (IsInfinite(from) || IsInfinite(to)) return row.Null();
                     if (!IsInCalendar(from) || !IsInCalendar(to)) return row.Fail(kOutOfRange);
                     return unit.days == 7 ? (DaysOf(to) - DaysOf(from)) / 7
                                           : unit.Count(to) - unit.Count(from);
                   }));
}

// to_days(N) and its like, which INTERVAL N DAY stands for.
BindResult BindAmount(const Unit& unit, Call& call) {
  HEADRACE_RETURN_IF_ERROR(call.Cast(0, arrow::float64()));
  return call.Make(
      arrow::month_day_nano_interval(), ForEachRow([unit](Evaluation& row, double amount) -> Interval {
        const bool has_fractions = unit.micros == kMicrosPerSecond || unit.micros == 1000;
        const double each = has_fractions ? amount : std::trunc(amount);
        const double whole = each * static_cast<double>(unit.months + unit.days);
        const double micros = std::nearbyint(each * static_cast<double>(unit.micros));
        if (!(std::abs(whole) <= INT32_MAX && std::abs(micros) < 9e15))
          return row.Fail("the interval is out of range");
        const auto count = static_cast<int32_t>(whole);
        return {unit.months > 0 ? count : 0, unit.days > 0 ? count : 0, static_cast<int64_t>(micros) * 1000};
      }));
}

// A day past the end of the new month becomes its last.
int64_t AddInterval(Evaluation& row, int64_t time, Interval interval, int64_t sign) {
  if (IsInfinite(time)) return time;
  if (!IsInCalendar(time) || !IsInCalendar(time + Int128{sign} * interval.months * 31 * kMicrosPerDay))
    return row.Fail(kOutOfRange);
  if (interval.months != 0) {
    const chrono::year_month month = MonthNumbered(MonthsOf(time) + sign * interval.months);
    time = MicrosOf(month / std::min(DateOf(time).day(), (month / chrono::last).day())) + TimeOfDay(time);
  }
  const Int128 result = time + sign * (Int128{interval.days} * kMicrosPerDay + interval.nanoseconds / 1000);
  if (!IsInCalendar(result)) return row.Fail(kOutOfRange);
  return static_cast<int64_t>(result);
}

// The ticks since 1970, of which a second has `per_second`. With zero, the seconds as a DOUBLE.
BindResult BindEpoch(int64_t per_second, Call& call) {
  if (per_second == 1000 && IsInteger(call.type(0))) return call.As("make_timestamp_ms", call.arguments);
  const bool has_nanos =
      per_second == kNanosPerSecond && call.type(0)->Equals(arrow::timestamp(arrow::TimeUnit::NANO));
  if (!has_nanos) HEADRACE_RETURN_IF_ERROR(call.Coerce(0, TimestampTz()));
  if (per_second == 0) {
    return call.Make(arrow::float64(), ForEachRow([](Evaluation& row, int64_t time) -> double {
                       if (IsInfinite(time)) return row.Null();
                       return static_cast<double>(time) / kMicrosPerSecond;
                     }));
  }
  const Kernel kernel = ForEachRow([=](Evaluation& row, int64_t time) -> Int128 {
    if (IsInfinite(time)) return row.Null();
    const Int128 ticks = has_nanos ? time : Int128{time} * per_second / kMicrosPerSecond;
    if (ticks != static_cast<int64_t>(ticks)) return row.Fail(kOutOfRange);
    return ticks;
  });
  return call.Make(arrow::int64(), kernel, /*keeps_order=*/true);
}

Kernel FromTicks(int64_t micros_each) {
  return ForEachRow([micros_each](Evaluation& row, Int128 ticks) -> Int128 {
    if (!Limits{1 - INT64_MAX, INT64_MAX - 1}.Hold(ticks * micros_each)) return row.Fail(kOutOfRange);
    return ticks * micros_each;
  });
}

// The format in Abseil's letters. Only those are taken that mean the same to DuckDB.
absl::StatusOr<std::string> FormatOf(const Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string given, call.ConstantText(1));
  const bool parses = call.name != "strftime";
  std::string format;
  for (size_t i = 0; i < given.size(); ++i) {
    format += given[i];
    if (given[i] != '%') continue;
    const char letter = given[++i];
    if (letter == 'Y') {
      format += "E4Y";
    } else if (letter == 'f' || letter == 'g') {
      format += letter == 'f' ? "E6f" : "E3f";
    } else if (letter == 'z' && parses) {
      format += "Ez";
    } else if (absl::StrContains(parses ? "ymdHIMSpbBaA%" : "ymdHIMSpbBaA%juwGV", letter)) {
      format += letter;
    } else {
      return call.Refuse("the format has " + Quoted(given.substr(i - 1, 2)) + ", which is not supported");
    }
  }
  return format;
}

BindResult BindFormat(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string format, FormatOf(call));
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, Timestamp()));
  return call.Make(
      arrow::utf8(), ForEachRow([format](Evaluation& row, int64_t time) -> Text {
        if (IsInfinite(time)) return time < 0 ? "-infinity" : "infinity";
        return row.Keep(absl::FormatTime(format, absl::FromUnixMicros(time), absl::UTCTimeZone()));
      }));
}

BindResult BindParse(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string format, FormatOf(call));
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, arrow::utf8()));
  const std::string refusal = " does not have the format " + Quoted(call.arguments[1]->bytes);
  // DuckDB's year is 1900 unless the text has one.
  const Kernel kernel = ForEachRow([=, with_year = "%Y " + format, may_fail = call.name == "strptime"](
                                       Evaluation& row, Text text) -> int64_t {
    absl::Time time;
    if (absl::ParseTime(with_year, row.Scratch().append("1900 ").append(text), &time, nullptr))
      return absl::ToUnixMicros(time);
    return may_fail ? row.Fail(Quoted(text) + refusal) : row.Null();
  });
  return call.Make(absl::StrContains(format, "%Ez") ? TimestampTz() : Timestamp(), kernel);
}

BindResult BindNow(Call& call) {
  if (!call.options.may_use_clock) return call.Refuse("the present time cannot be used here");
  return ConstantNode(TimestampTz(), Cell(absl::ToUnixMicros(WallNow())), call.position);
}

}  // namespace

BindResult BindTimeArithmetic(Call& call) {
  const int64_t sign = call.name == "+" ? 1 : -1;
  if (sign > 0 && IsInstant(call.type(1))) std::swap(call.arguments[0], call.arguments[1]);
  const TypePtr given = call.type(0);
  if (IsDate(given) && (IsInteger(call.type(1)) || IsUntyped(call.type(1)))) {
    return call.Make(given, ForEachRow([sign, limits = LimitsOf(given)](Evaluation& row, Int128 day,
                                                                        Int128 days) -> Int128 {
                       if (!limits.Hold(day)) return day;
                       if (!limits.Hold(day + sign * days)) return row.Fail(kOutOfRange);
                       return day + sign * days;
                     }));
  }
  if (sign < 0 && IsDate(given) && IsDate(call.type(1)))
    return call.Make(arrow::int64(), ForEachRow([](Evaluation&, Int128 a, Int128 b) { return a - b; }));
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, Timestamp()));
  if (sign < 0 && IsInstant(call.type(1))) {
    HEADRACE_RETURN_IF_ERROR(call.Coerce(1, Timestamp()));
    return call.Make(
        arrow::month_day_nano_interval(), ForEachRow([](Evaluation& row, int64_t a, int64_t b) -> Interval {
          if (!IsInCalendar(a) || !IsInCalendar(b)) return row.Fail(kOutOfRange);
          return {0, static_cast<int32_t>((a - b) / kMicrosPerDay), (a - b) % kMicrosPerDay * 1000};
        }));
  }
  HEADRACE_RETURN_IF_ERROR(call.Coerce(1, arrow::month_day_nano_interval()));
  const Kernel kernel = ForEachRow([sign](Evaluation& row, int64_t time, Interval interval) {
    return AddInterval(row, time, interval, sign);
  });
  return WithZoneOf(given, call, call.Make(Timestamp(), kernel));
}

void AddTimes(Functions& functions) {
  for (const Part& part : kParts) functions.Add({part.name}, 1, 1, std::bind_front(BindPart, part));
  for (const Unit& unit : kUnits)
    functions.Add({absl::StrCat("to_", unit.name, "s")}, 1, 1, std::bind_front(BindAmount, unit));
  functions.Add({"date_part", "datepart", "extract"}, 2, 2, BindNamedPart);
  functions.Add({"date_trunc", "datetrunc"}, 2, 2, BindTruncate);
  functions.Add({"date_diff", "datediff"}, 3, 3, BindDifference);
  functions.Add({"strftime"}, 2, 2, BindFormat);
  functions.Add({"strptime", "try_strptime"}, 2, 2, BindParse);
  functions.Add({"now", "current_timestamp"}, 0, 0, BindNow);

  functions.Add({"epoch"}, 1, 1, std::bind_front(BindEpoch, 0));
  functions.Add({"epoch_ms"}, 1, 1, std::bind_front(BindEpoch, 1000));
  functions.Add({"epoch_us"}, 1, 1, std::bind_front(BindEpoch, kMicrosPerSecond));
  functions.Add({"epoch_ns"}, 1, 1, std::bind_front(BindEpoch, kNanosPerSecond));
  const TypePtr& number = arrow::int64();
  functions.Add({"make_timestamp"}, {number}, Timestamp(), FromTicks(1));
  functions.Add({"make_timestamp_ms"}, {number}, Timestamp(), FromTicks(1000));
  functions.Add({"to_timestamp"}, {arrow::float64()}, TimestampTz(),
                ForEachRow([](Evaluation& row, double seconds) -> int64_t {
                  const double micros = std::nearbyint(seconds * kMicrosPerSecond);
                  if (!(std::abs(micros) < 0x1p63)) return row.Fail(kOutOfRange);
                  return static_cast<int64_t>(micros);
                }));
  functions.Add(
      {"make_date"}, {number, number, number}, arrow::date32(),
      ForEachRow([](Evaluation& row, int64_t year, int64_t month, int64_t day) -> int64_t {
        if (Limits{-30'000, 30'000}.Hold(year) && Limits{1, 12}.Hold(month) && Limits{1, 31}.Hold(day)) {
          const chrono::year_month_day date = MonthNumbered(year * 12 + month - 1) / static_cast<int>(day);
          if (date.ok()) return DaysOf(MicrosOf(date));
        }
        return row.Fail(absl::StrCat("there is no date ", year, "-", month, "-", day));
      }));
}

}  // namespace headrace::expr
