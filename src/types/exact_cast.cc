#include "types/exact_cast.h"

#include <cstring>
#include <optional>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/builder_time.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

#include "base/text.h"
#include "types/json_syntax.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace {
namespace {

using arrow::Type;
using Cast = arrow::Result<ArrayPtr>;
using MonthDayNanos = arrow::MonthDayNanoIntervalType::MonthDayNanos;

// Any two types of one family can be cast to each other.
enum class Family { kNumber, kInstant, kTime, kInterval, kText, kBytes, kUuid, kOther };

Family FamilyOf(const arrow::DataType& type) {
  if (ExtensionName(type) == kUuidExtension) return Family::kUuid;
  const Type::type id = StorageOf(type).id();
  if (arrow::is_decimal(id)) {
    // Arrow looks up powers of ten without checking the exponent.
    const int scale = static_cast<const arrow::DecimalType&>(StorageOf(type)).scale();
    return scale >= -kMaxDecimalDigits && scale <= kMaxDecimalDigits ? Family::kNumber : Family::kOther;
  }
  if (id == Type::BOOL || arrow::is_numeric(id)) return Family::kNumber;
  if (arrow::is_date(id) || id == Type::TIMESTAMP) return Family::kInstant;
  if (arrow::is_time(id)) return Family::kTime;
  if (arrow::is_interval(id) || id == Type::DURATION) return Family::kInterval;
  if (arrow::is_string(id) || id == Type::STRING_VIEW) return Family::kText;
  if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY) return Family::kBytes;
  return Family::kOther;
}

// Builds an array from `convert(row)` of each row that is not NULL; an empty result is a failure.
template <typename Builder, typename Convert>
Cast MapRows(const arrow::Array& array, const TypePtr& to, Convert convert) {
  Builder builder(to, arrow::default_memory_pool());
  ARROW_RETURN_NOT_OK(builder.Reserve(array.length()));
  for (int64_t row = 0; row < array.length(); ++row) {
    if (array.IsNull(row)) {
      ARROW_RETURN_NOT_OK(builder.AppendNull());
      continue;
    }
    const auto value = convert(row);
    if (!value) return arrow::Status::Invalid("no equal value");
    ARROW_RETURN_NOT_OK(builder.Append(*value));
  }
  return builder.Finish();
}

Cast ArrowCast(const ArrayPtr& array, const TypePtr& to) {
  if (array->type()->Equals(*to)) return array;
  return arrow::compute::Cast(*array, to);
}

Cast ToText(const arrow::Array& array) { return PrintEach(array, AppendText); }

Cast FromText(const ArrayPtr& array, const TypePtr& to, bool truncate_times = false) {
  // A string keeps its bytes as a BLOB, with no escapes, so that the cast back gives the same string. Arrow
  // also makes the types that no table has, such as large strings and decimals of over 38 digits.
  if (to->id() == Type::BINARY || !CanParseValues(*to)) return ArrowCast(array, to);
  return ParseStrings(*array, to, {.truncate_times = truncate_times});
}

// Between decimals whose scales are not negative. Arrow overflows without an error as it raises a scale, so
// where that could happen, the whole digits are first checked at the old scale.
Cast CastDecimal(const ArrayPtr& array, const TypePtr& to) {
  const auto& source = static_cast<const arrow::DecimalType&>(*array->type());
  const auto& target = static_cast<const arrow::DecimalType&>(*to);
  const int added_digits = target.scale() - source.scale();
  if (added_digits <= 0 || source.precision() + added_digits <= kMaxDecimalDigits)
    return ArrowCast(array, to);
  if (target.precision() <= added_digits || to->id() != Type::DECIMAL128) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr text, ToText(*array));
    return FromText(text, to);
  }
  ARROW_ASSIGN_OR_RAISE(
      const ArrayPtr narrow,
      ArrowCast(array, arrow::decimal128(target.precision() - added_digits, source.scale())));
  return ArrowCast(narrow, to);
}

// Arrow's number casts round silently in several cases, so those are checked by casting back.
Cast CastNumber(const ArrayPtr& array, const TypePtr& to, bool check) {
  const TypePtr& from = array->type();
  const auto is_decimal = [](const TypePtr& type) { return arrow::is_decimal(type->id()); };
  const auto is_float = [](const TypePtr& type) { return arrow::is_floating(type->id()); };
  if (is_decimal(from) && is_decimal(to) && static_cast<const arrow::DecimalType&>(*from).scale() < 0) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr text, ToText(*array));
    return FromText(text, to);
  }
  if (is_decimal(from) && is_decimal(to)) return CastDecimal(array, to);
  ArrayPtr result;
  if ((is_decimal(from) && is_float(to)) || (is_float(from) && is_decimal(to))) {
    // Go through text, so that the DOUBLE 0.1 and the DECIMAL 0.1 become each other.
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr text, ToText(*array));
    ARROW_ASSIGN_OR_RAISE(result, FromText(text, to));
  } else if (is_decimal(to) && !is_decimal(from)) {
    // Arrow refuses a decimal that could not hold every integer of the source type. So go through one that
    // can, and let the cast between decimals check the actual values.
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr whole,
                          from->id() == Type::BOOL ? ArrowCast(array, arrow::int8()) : array);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr wide, ArrowCast(whole, arrow::decimal128(20, 0)));
    return CastDecimal(wide, to);
  } else if (is_decimal(from) && to->id() == Type::BOOL) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr whole, ArrowCast(array, arrow::int8()));
    return CastNumber(whole, to, check);
  } else if (arrow::is_integer(from->id()) && is_float(to)) {
    ARROW_ASSIGN_OR_RAISE(result, arrow::compute::Cast(*array, to, arrow::compute::CastOptions::Unsafe()));
  } else {
    ARROW_ASSIGN_OR_RAISE(result, ArrowCast(array, to));
  }
  if (!check || !(is_float(to) || is_float(from) || to->id() == Type::BOOL)) return result;
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr back, CastNumber(result, from, false));
  if (!back->Equals(*array, arrow::EqualOptions().nans_equal(true))) return arrow::Status::Invalid("rounded");
  return result;
}

// Casts among dates and timestamps by changing the unit. A value that is no whole number of the new unit
// fails, unless `truncate` rounds it down.
Cast CastInstant(const ArrayPtr& array, const TypePtr& to, bool truncate) {
  const auto ticks_per_day = [](const arrow::DataType& type) -> int64_t {
    if (type.id() != Type::TIMESTAMP) return type.id() == Type::DATE32 ? 1 : 86'400'000;
    return 86'400 * TicksPerSecond(static_cast<const arrow::TimestampType&>(type).unit());
  };
  const int64_t source = ticks_per_day(*array->type());
  const int64_t target = ticks_per_day(*to);
  if (source == target) return array->View(to);
  const arrow::ArrayData& data = *array->data();
  const auto scale = [&](int64_t row) -> std::optional<int64_t> {
    int64_t ticks = source == 1 ? data.GetValues<int32_t>(1)[row] : data.GetValues<int64_t>(1)[row];
    if (source > target) {
      const int64_t rest = ticks % (source / target);
      if (rest != 0 && !truncate) return std::nullopt;
      return ticks / (source / target) - (rest < 0 ? 1 : 0);
    }
    return __builtin_mul_overflow(ticks, target / source, &ticks) ? std::nullopt : std::optional(ticks);
  };
  ARROW_ASSIGN_OR_RAISE(ArrayPtr ticks, MapRows<arrow::Int64Builder>(*array, arrow::int64(), scale));
  if (to->id() == Type::DATE32) {
    ARROW_ASSIGN_OR_RAISE(ticks, ArrowCast(ticks, arrow::int32()));
  }
  return ticks->View(to);
}

std::optional<MonthDayNanos> IntervalAt(const arrow::Array& array, int64_t row) {
  const arrow::ArrayData& data = *array.data();
  if (array.type_id() == Type::INTERVAL_MONTHS) return MonthDayNanos{data.GetValues<int32_t>(1)[row], 0, 0};
  if (array.type_id() == Type::INTERVAL_DAY_TIME) {
    const auto value = static_cast<const arrow::DayTimeIntervalArray&>(array).Value(row);
    return MonthDayNanos{0, value.days, int64_t{value.milliseconds} * 1'000'000};
  }
  if (array.type_id() == Type::FIXED_SIZE_BINARY) {  // How Arrow reads Parquet's intervals.
    uint32_t parts[3];
    std::memcpy(parts, static_cast<const arrow::FixedSizeBinaryArray&>(array).Value(row), sizeof parts);
    return MonthDayNanos{static_cast<int32_t>(parts[0]), static_cast<int32_t>(parts[1]),
                         int64_t{parts[2]} * 1'000'000};
  }
  const int64_t per_second = TicksPerSecond(static_cast<const arrow::DurationType&>(*array.type()).unit());
  const int64_t ticks = data.GetValues<int64_t>(1)[row];
  const int64_t days = ticks / (86'400 * per_second);
  if (days != static_cast<int32_t>(days)) return std::nullopt;
  return MonthDayNanos{0, static_cast<int32_t>(days),
                       ticks % (86'400 * per_second) * (1'000'000'000 / per_second)};
}

// The same values in the commonest type of their family, so that fewer pairs of types need a rule.
Cast Simplify(const ArrayPtr& array) {
  const arrow::DataType& type = *array->type();
  switch (type.id()) {
    case Type::EXTENSION:
      if (FamilyOf(type) == Family::kUuid) return array;
      return Simplify(static_cast<const arrow::ExtensionArray&>(*array).storage());
    case Type::HALF_FLOAT:
      return ArrowCast(array, arrow::float32());
    case Type::LARGE_STRING:
    case Type::STRING_VIEW:
      return ArrowCast(array, arrow::utf8());
    case Type::LARGE_BINARY:
    case Type::BINARY_VIEW:
      return ArrowCast(array, arrow::binary());
    case Type::DECIMAL32:
    case Type::DECIMAL64:
    case Type::DECIMAL256: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      if (decimal.precision() > kMaxDecimalDigits) return array;
      return ArrowCast(array, arrow::decimal128(decimal.precision(), decimal.scale()));
    }
    default:
      return array;
  }
}

Cast ToIntervals(const arrow::Array& array) {
  return MapRows<arrow::MonthDayNanoIntervalBuilder>(array, arrow::month_day_nano_interval(),
                                                     [&](int64_t row) { return IntervalAt(array, row); });
}

Cast TryCast(const ArrayPtr& input, const TypePtr& to, bool truncate_times = false) {
  ARROW_ASSIGN_OR_RAISE(ArrayPtr array, Simplify(input));
  if (array->type()->Equals(*to)) return array;
  const Family source = FamilyOf(*array->type());
  const Family target = FamilyOf(*to);
  if (to->id() == Type::EXTENSION && !(source == Family::kText && target == Family::kUuid)) {
    ARROW_ASSIGN_OR_RAISE(array,
                          TryCast(array, static_cast<const arrow::ExtensionType&>(*to).storage_type()));
    if (ExtensionName(*to) == kJsonExtension) {
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts, Simplify(array));
      for (const std::optional<std::string_view> text : static_cast<const arrow::StringArray&>(*texts)) {
        if (text && !IsJson(*text)) return arrow::Status::Invalid("not JSON");
      }
    }
    return arrow::ExtensionType::WrapArray(to, array);
  }
  if (source == Family::kText) return FromText(array, to, truncate_times);
  if (source == Family::kInterval && array->type_id() != Type::INTERVAL_MONTH_DAY_NANO) {
    ARROW_ASSIGN_OR_RAISE(array, ToIntervals(*array));  // So that its text, too, has units.
    return TryCast(array, to);
  }
  if (target == Family::kText && source != Family::kBytes) return ToText(*array);
  if (source == Family::kUuid) {
    return ArrowCast(static_cast<const arrow::ExtensionArray&>(*array).storage(), to);
  }
  if (target == Family::kNumber) return CastNumber(array, to, true);
  if (target == Family::kInstant)
    return CastInstant(array, to, truncate_times && to->id() == Type::TIMESTAMP);
  if (target == Family::kInterval) return ToIntervals(*array);
  if (target == Family::kTime && truncate_times)
    return arrow::compute::Cast(*array, to, arrow::compute::CastOptions::Unsafe());
  return ArrowCast(array, to);
}

}  // namespace

bool CanCast(const arrow::DataType& from, const arrow::DataType& to) {
  const Family source = FamilyOf(from);
  const Family target = FamilyOf(to);
  if (source == Family::kOther || target == Family::kOther) return false;
  if (source == target || target == Family::kText) return true;
  if (target == Family::kInterval) {
    const bool from_parquet = from.id() == Type::FIXED_SIZE_BINARY && from.byte_width() == 12;
    return from_parquet || (source == Family::kText && CanParseValues(to));
  }
  return source == Family::kText || (source == Family::kBytes && target == Family::kUuid) ||
         (source == Family::kUuid && target == Family::kBytes);
}

arrow::Result<ArrayPtr> CastExactly(const ArrayPtr& array, const TypePtr& to, bool truncate_times) {
  Cast result = TryCast(array, to, truncate_times);
  if (!result.status().IsInvalid() || array->length() == 0) return result;
  const int64_t row =
      FirstRejectedRow(*array, [&](const ArrayPtr& part) { return TryCast(part, to, truncate_times).ok(); });
  if (array->IsNull(row)) return result;
  std::string value;
  AppendText(*Simplify(array->Slice(row, 1)).ValueOr(array->Slice(row, 1)), 0, value);
  const char* const hint =
      TryCast(array->Slice(row, 1), to, /*truncate_times=*/true).ok() ? kTruncateHint : "";
  if (FamilyOf(*array->type()) == Family::kText) {
    return arrow::Status::Invalid(Quoted(value), " is not ", DescribeType(*to), hint);
  }
  return arrow::Status::Invalid(Quoted(value), " cannot be stored exactly as ", SqlTypeName(*to), hint);
}

arrow::Result<ArrayPtr> PrintEach(const arrow::Array& array, Printer print) {
  std::string text;
  return MapRows<arrow::StringBuilder>(array, arrow::utf8(), [&](int64_t row) {
    text.clear();
    print(array, row, text);
    return std::optional<std::string_view>(text);
  });
}

int64_t FirstRejectedRow(const arrow::Array& array, const std::function<bool(const ArrayPtr&)>& accepts) {
  int64_t first = 0;
  for (int64_t count = array.length(); count > 1;) {
    const int64_t half = count / 2;
    if (accepts(array.Slice(first, half))) {
      first += half;
      count -= half;
    } else {
      count = half;
    }
  }
  return first;
}

}  // namespace headrace
