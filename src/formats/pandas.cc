#include "formats/pandas.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/civil_time.h>
#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "headrace/load.h"
#include "types/exact_cast.h"
#include "types/logical_type.h"

namespace headrace::formats {
namespace {

constexpr std::string_view kPeriodExtension = "pandas.period";

// Such as Q-DEC, for quarters of a year that ends in December.
struct Frequency {
  std::string unit;
  std::string end;
};

// Unset unless the column holds periods. It has an extension type only where pandas is loaded.
std::optional<Frequency> FrequencyOf(const arrow::Field& column) {
  std::string json;
  if (ExtensionName(*column.type()) == kPeriodExtension) {
    json = static_cast<const arrow::ExtensionType&>(*column.type()).Serialize();
  } else if (MetadataOf(column, "ARROW:extension:name") == kPeriodExtension) {
    json = MetadataOf(column, "ARROW:extension:metadata").value_or("");
  }
  const std::vector<std::string_view> parts = absl::StrSplit(json, '"');  // {"freq": "2Q-DEC"}
  if (parts.size() < 4 || column.type()->storage_id() != arrow::Type::INT64) return std::nullopt;
  const std::string_view name =
      parts[3].substr(std::min(parts[3].find_first_not_of("0123456789"), parts[3].size()));
  const std::pair<std::string, std::string> unit_and_end = absl::StrSplit(name, '-');
  return Frequency{unit_and_end.first, unit_and_end.second};
}

// For periods shorter than a day, under the names of pandas 2 and of pandas 1. Otherwise zero.
int64_t NanosecondsOf(const Frequency& frequency) {
  const auto is = [&](const char* name, const char* old_name) {
    return frequency.unit == name || frequency.unit == old_name;
  };
  if (is("h", "H")) return 3600 * kNanosPerSecond;
  if (is("min", "T")) return 60 * kNanosPerSecond;
  if (is("s", "S")) return kNanosPerSecond;
  if (is("ms", "L")) return 1'000'000;
  if (is("us", "U")) return 1000;
  return is("ns", "N") ? 1 : 0;
}

// As days since 1970.
std::optional<int64_t> FirstDayOf(int64_t period, const Frequency& frequency) {
  const auto& [unit, end] = frequency;
  const auto month_start = [](int64_t months) {
    return absl::CivilDay(absl::CivilMonth(1970, 1) + months) - absl::CivilDay(1970, 1, 1);
  };
  if (period != static_cast<int32_t>(period)) return std::nullopt;
  if (unit == "D") return period;
  if (unit == "M") return month_start(period);
  if (unit == "B") {  // Business day -3 is Monday, 29 December 1969.
    const int64_t weekday = ((period + 3) % 5 + 5) % 5;
    return (period + 3 - weekday) / 5 * 7 + weekday - 3;
  }
  if (const size_t day = std::string_view("SUN MON TUE WED THU FRI SAT").find(end);
      unit == "W" && day % 4 == 0) {
    return 7 * period + static_cast<int64_t>(day / 4) - 10;
  }
  const size_t month = std::string_view("DEC NOV OCT SEP AUG JUL JUN MAY APR MAR FEB JAN").find(end);
  if (month % 4 != 0 || (unit != "Q" && unit != "Y" && unit != "A")) return std::nullopt;
  return month_start(period * (unit == "Q" ? 3 : 12) - static_cast<int64_t>(month / 4));
}

TypePtr StartType(const Frequency& frequency) {
  const int64_t nanoseconds = NanosecondsOf(frequency);
  if (nanoseconds == 0) return arrow::date32();
  return arrow::timestamp(nanoseconds == 1 ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO);
}

}  // namespace

void NamePandasIndex(arrow::FieldVector& columns, const arrow::Schema* table) {
  const auto is_index = [&](const std::shared_ptr<arrow::Field>& column) {
    return column->name().starts_with("__index_level_") &&
           (table == nullptr || table->GetFieldIndex(column->name()) < 0);
  };
  const bool has_levels = std::ranges::count_if(columns, is_index) > 1;
  const bool name_is_taken = std::ranges::any_of(
      columns, [](const auto& column) { return absl::EqualsIgnoreCase(column->name(), "index"); });
  for (std::shared_ptr<arrow::Field>& column : columns) {
    if (!is_index(column)) continue;
    const std::string name = column->name();
    if (!has_levels && arrow::is_integer(column->type()->id()) && !FrequencyOf(*column)) {
      column = nullptr;
    } else {
      // __index_level_1__ becomes level_1.
      column = column->WithName(has_levels || name_is_taken ? name.substr(8, name.find_last_not_of('_') - 7)
                                                            : "index");
    }
  }
}

std::shared_ptr<arrow::Field> WithPeriodStart(const std::shared_ptr<arrow::Field>& column) {
  const std::optional<Frequency> frequency = FrequencyOf(*column);
  return frequency ? arrow::field(column->name(), StartType(*frequency)) : column;
}

absl::StatusOr<ArrayPtr> ToPeriodStarts(const arrow::Field& column, const ArrayPtr& values) {
  const std::optional<Frequency> frequency = FrequencyOf(column);
  if (!frequency) return values;
  const int64_t nanoseconds = NanosecondsOf(*frequency);
  const int64_t ticks = std::max<int64_t>(nanoseconds / 1000, 1);  // Of the result, in one period.
  const auto* const periods = values->data()->GetValues<int64_t>(1);
  arrow::Int64Builder builder;
  HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Reserve(values->length())));
  for (int64_t row = 0; row < values->length(); ++row) {
    if (values->IsNull(row)) {
      builder.UnsafeAppendNull();
      continue;
    }
    const std::optional<int64_t> count =
        nanoseconds == 0 ? FirstDayOf(periods[row], *frequency) : periods[row];
    int64_t start = 0;
    if (!count || __builtin_mul_overflow(*count, ticks, &start)) {
      return RefusedError(absl::StrCat("column ", Quoted(column.name()), ": the period ", periods[row],
                                       " of the frequency ", Quoted(frequency->unit),
                                       " has no start that is known here"));
    }
    builder.UnsafeAppend(start);
  }
  HEADRACE_ASSIGN_OR_RETURN(ArrayPtr starts, FromArrow(builder.Finish()));
  if (nanoseconds == 0) {
    HEADRACE_ASSIGN_OR_RETURN(starts, FromArrow(CastExactly(starts, arrow::int32())));
  }
  return FromArrow(starts->View(StartType(*frequency)));
}

}  // namespace headrace::formats
