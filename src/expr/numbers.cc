// Arithmetic, rounding and the functions of real numbers.

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "expr/binder.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

// DuckDB keeps a result within this many digits if its arguments are, since that fits 64 bits.
constexpr int kNarrowDigits = 18;

Evaluation::NoValue Overflow(Evaluation& row, const TypePtr& type) {
  return row.Fail("the result is out of the range of " + SqlTypeName(*type));
}

// `operate` is bool(Int128, Int128, Int128*), and returns whether it overflowed.
template <typename Operate>
NodePtr Exactly(const Call& call, const TypePtr& type, Operate operate) {
  return call.Make(type,
                   ForEachRow([=, limits = LimitsOf(type)](Evaluation& row, Int128 a, Int128 b) -> Int128 {
                     Int128 result = 0;
                     if (operate(a, b, &result) || !limits.Hold(result)) return Overflow(row, type);
                     return result;
                   }));
}

template <typename Operate>
NodePtr Approximately(const Call& call, const TypePtr& type, Operate operate) {
  return call.Make(type, ForEachRow([=, narrows = type->id() == arrow::Type::FLOAT](Evaluation&, double a,
                                                                                    double b) -> double {
                     return narrows ? static_cast<float>(operate(a, b)) : operate(a, b);
                   }));
}

// The type in which the arguments are combined. It leaves them as they are, unless they are text.
absl::StatusOr<TypePtr> NumberTypeOf(Call& call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (IsText(call.type(i)) && call.reads_text()) HEADRACE_RETURN_IF_ERROR(call.Cast(i, arrow::float64()));
    if (!IsNumber(call.type(i)) && !IsUntyped(call.type(i))) return call.RefuseTypes();
  }
  const TypePtr common = CommonType(call.arguments, /*reads_text=*/false);
  if (IsUntyped(common)) return arrow::int32();
  // If a signed and an unsigned integer need a third type, DuckDB computes in BIGINT.
  const auto has_it = [&](const NodePtr& argument) { return argument->type->Equals(common); };
  return IsInteger(common) && std::ranges::none_of(call.arguments, has_it) ? arrow::int64() : common;
}

absl::Status CastAll(Call& call, const TypePtr& type) {
  for (size_t i = 0; i < call.arguments.size(); ++i) HEADRACE_RETURN_IF_ERROR(call.Cast(i, type));
  return absl::OkStatus();
}

// The decimal type for a result that may need this many digits.
TypePtr DecimalResult(const Call& call, int digits, int scale) {
  const bool has_narrow_arguments = std::ranges::all_of(call.arguments, [](const NodePtr& argument) {
    return IsUntyped(argument->type) || DigitsOf(argument->type).all <= kNarrowDigits;
  });
  const bool stays_narrow = has_narrow_arguments && (scale < kNarrowDigits || call.name != "*");
  return arrow::decimal128(std::min(digits, stays_narrow ? kNarrowDigits : kMaxDecimalDigits), scale);
}

BindResult BindSum(Call& call) {
  const auto is_of_time = [](const NodePtr& value) {
    return IsInstant(value->type) || IsInterval(value->type);
  };
  if (std::ranges::any_of(call.arguments, is_of_time)) return BindTimeArithmetic(call);
  HEADRACE_ASSIGN_OR_RETURN(TypePtr type, NumberTypeOf(call));
  if (IsDecimal(type)) type = DecimalResult(call, DigitsOf(type).all + 1, DigitsOf(type).scale);
  HEADRACE_RETURN_IF_ERROR(CastAll(call, type));
  if (IsReal(type))
    return call.name == "+" ? Approximately(call, type, std::plus())
                            : Approximately(call, type, std::minus());
  if (call.name == "+")
    return Exactly(call, type,
                   [](Int128 a, Int128 b, Int128* sum) { return __builtin_add_overflow(a, b, sum); });
  return Exactly(call, type,
                 [](Int128 a, Int128 b, Int128* rest) { return __builtin_sub_overflow(a, b, rest); });
}

BindResult BindProduct(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(TypePtr type, NumberTypeOf(call));
  if (IsDecimal(type) && !IsUntyped(call.type(0)) && !IsUntyped(call.type(1))) {
    // The factors keep their own scales.
    const Digits a = DigitsOf(call.type(0));
    const Digits b = DigitsOf(call.type(1));
    if (a.scale + b.scale > kMaxDecimalDigits)
      return call.Refuse("the product would have more than 38 decimals");
    type = DecimalResult(call, a.all + b.all, a.scale + b.scale);
  } else {
    HEADRACE_RETURN_IF_ERROR(CastAll(call, type));
  }
  if (IsReal(type)) return Approximately(call, type, std::multiplies());
  return Exactly(call, type,
                 [](Int128 a, Int128 b, Int128* product) { return __builtin_mul_overflow(a, b, product); });
}

// With a divisor of zero, / gives infinity or NaN, // gives NULL, and % gives NULL or for real numbers NaN.
BindResult BindDivision(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(TypePtr type, NumberTypeOf(call));
  const bool is_remainder = call.name == "%";
  if (!IsReal(type) && (call.name == "/" || (IsDecimal(type) && !is_remainder))) type = arrow::float64();
  HEADRACE_RETURN_IF_ERROR(CastAll(call, type));
  if (!IsReal(type)) {
    return call.Make(type,
                     ForEachRow([=, limits = LimitsOf(type)](Evaluation& row, Int128 a, Int128 b) -> Int128 {
                       if (b == 0) return row.Null();
                       if (b == -1 && !limits.Hold(-a)) return Overflow(row, type);
                       return is_remainder ? a % b : a / b;
                     }));
  }
  if (is_remainder) return Approximately(call, type, [](double a, double b) { return std::fmod(a, b); });
  if (call.name == "//") {
    HEADRACE_ASSIGN_OR_RETURN(
        call.arguments[1],
        call.As("nullif", {call.arguments[1], ConstantNode(type, Cell(0.0), call.position)}));
  }
  return Approximately(call, type, std::divides());
}

// The minus sign, and abs.
BindResult BindSign(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, NumberTypeOf(call));
  HEADRACE_RETURN_IF_ERROR(CastAll(call, type));
  const bool always = call.name == "-";
  if (IsReal(type))
    return call.Make(
        type, ForEachRow([=](Evaluation&, double value) { return always ? -value : std::abs(value); }));
  return call.Make(type, ForEachRow([=, limits = LimitsOf(type)](Evaluation& row, Int128 value) -> Int128 {
                     const Int128 result = always || value < 0 ? -value : value;
                     if (!limits.Hold(result)) return Overflow(row, type);
                     return result;
                   }));
}

struct Rounding {
  double (*real)(double);
  Int128 (*exact)(Int128 value, Int128 divisor);
  bool keeps_integers = false;
};

NodePtr RoundReal(const Call& call, const TypePtr& type, const Rounding& rounding, int places) {
  const double factor = std::pow(10.0, std::abs(places));
  return call.Make(
      type, ForEachRow([=, narrows = type->id() == arrow::Type::FLOAT](Evaluation&, double value) -> double {
        const double result =
            places < 0 ? rounding.real(value / factor) * factor : rounding.real(value * factor) / factor;
        if (!std::isfinite(result)) return places < 0 ? 0 : value;
        return narrows ? static_cast<float>(result) : result;
      }));
}

// To a whole number, or to as many decimal places as a second argument says.
BindResult BindRounding(const Rounding& rounding, Call& call) {
  int places = 0;
  if (call.arguments.size() == 2) {
    const Node& given = *call.arguments[1];
    if (!given.constant || !IsInteger(given.type) ||
        !Limits{-18, kMaxDecimalDigits}.Hold(given.constant->As<Int128>()))
      return call.Refuse("the number of places must be a constant from -18 to 38");
    places = given.constant->As<int>();
    call.arguments.pop_back();
  }
  HEADRACE_ASSIGN_OR_RETURN(TypePtr type, NumberTypeOf(call));
  if (IsInteger(type) && !rounding.keeps_integers) type = arrow::float64();
  HEADRACE_RETURN_IF_ERROR(CastAll(call, type));
  if (IsReal(type)) return RoundReal(call, type, rounding, places);
  const Digits digits = DigitsOf(type);
  if (places >= digits.scale) return call.arguments[0];
  if (digits.scale - places > kMaxDecimalDigits)
    return call.Refuse("that would round away more than 38 digits");
  if (IsDecimal(type)) type = arrow::decimal128(digits.all, std::max(places, 0));
  const Int128 divisor = PowerOfTen(digits.scale - places);
  const Int128 factor = PowerOfTen(std::max(-places, 0));
  return call.Make(type, ForEachRow([=, limits = LimitsOf(type)](Evaluation& row, Int128 value) -> Int128 {
                     const Int128 result = rounding.exact(value, divisor) * factor;
                     if (!limits.Hold(result)) return Overflow(row, type);
                     return result;
                   }));
}

// A function that fails for a number below `lowest`.
void AddReal(Functions& functions, Functions::Names names, double (*function)(double), double lowest) {
  functions.Add(names, {arrow::float64()}, arrow::float64(),
                ForEachRow([=](Evaluation& row, double value) -> double {
                  if (value < lowest) return row.Fail(absl::StrCat("the function has no value for ", value));
                  return function(value);
                }));
}

}  // namespace

void AddNumbers(Functions& functions) {
  functions.Add({"+", "-"}, 2, 2, BindSum);
  functions.Add({"*"}, 2, 2, BindProduct);
  functions.Add({"/", "//", "%"}, 2, 2, BindDivision);
  functions.Add({"-", "abs"}, 1, 1, BindSign);

  const Rounding nearest = {std::round, DivideRounded, true};
  const Rounding to_zero = {std::trunc, [](Int128 value, Int128 divisor) { return value / divisor; }, true};
  const Rounding down = {std::floor, DivideDown<Int128>};
  const Rounding up = {std::ceil, [](Int128 value, Int128 divisor) { return -DivideDown(-value, divisor); }};
  functions.Add({"round"}, 1, 2, std::bind_front(BindRounding, nearest));
  functions.Add({"trunc"}, 1, 2, std::bind_front(BindRounding, to_zero));
  functions.Add({"floor"}, 1, 1, std::bind_front(BindRounding, down));
  functions.Add({"ceil", "ceiling"}, 1, 1, std::bind_front(BindRounding, up));

  constexpr double kAboveZero = std::numeric_limits<double>::denorm_min();
  AddReal(functions, {"sqrt"}, std::sqrt, 0);
  AddReal(functions, {"ln"}, std::log, kAboveZero);
  AddReal(functions, {"log", "log10"}, std::log10, kAboveZero);
  AddReal(functions, {"log2"}, std::log2, kAboveZero);
  AddReal(functions, {"exp"}, std::exp, -std::numeric_limits<double>::infinity());
  const TypePtr& real = arrow::float64();
  functions.Add({"pow", "power"}, {real, real}, real,
                ForEachRow([](Evaluation&, double a, double b) { return std::pow(a, b); }));
  functions.Add({"sign"}, {real}, arrow::int8(), ForEachRow([](Evaluation&, double value) {
                  return (value > 0 ? 1 : 0) - (value < 0 ? 1 : 0);
                }));
  functions.Add({"isnan"}, {real}, arrow::boolean(),
                ForEachRow([](Evaluation&, double value) { return std::isnan(value); }));
}

}  // namespace headrace::expr
