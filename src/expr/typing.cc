#include "expr/typing.h"

#include <algorithm>
#include <array>

namespace headrace::expr {
namespace {

TypePtr CommonInteger(const TypePtr& a, const TypePtr& b) {
  const bool a_is_signed = arrow::is_signed_integer(a->id());
  if (a_is_signed == arrow::is_signed_integer(b->id())) return a->bit_width() > b->bit_width() ? a : b;
  const TypePtr& with_sign = a_is_signed ? a : b;
  const TypePtr& without = a_is_signed ? b : a;
  if (with_sign->bit_width() > without->bit_width()) return with_sign;
  if (without->bit_width() < 32) return without->bit_width() == 8 ? arrow::int16() : arrow::int32();
  // DuckDB has HUGEINT for the last case, which a table cannot have.
  return without->bit_width() < 64 ? arrow::int64() : arrow::decimal128(kMaxDecimalDigits, 0);
}

TypePtr CommonNumber(const TypePtr& a, const TypePtr& b) {
  if (a->id() == arrow::Type::DOUBLE || b->id() == arrow::Type::DOUBLE) return arrow::float64();
  if (IsReal(a) || IsReal(b)) return arrow::float32();
  if (IsInteger(a) && IsInteger(b)) return CommonInteger(a, b);
  const Digits x = DigitsOf(a);
  const Digits y = DigitsOf(b);
  const int scale = std::max(x.scale, y.scale);
  const int whole = std::max(x.all - x.scale, y.all - y.scale);
  return arrow::decimal128(std::min(whole + scale, kMaxDecimalDigits), scale);
}

TypePtr CommonOfTwo(const TypePtr& a, const TypePtr& b) {
  if (a->Equals(*b) || IsUntyped(b)) return a;
  if (IsUntyped(a)) return b;
  if (IsNumber(a) && IsNumber(b)) return CommonNumber(a, b);
  if (IsText(a) && IsText(b)) return arrow::utf8();
  if (IsBoolean(a) && IsInteger(b)) return b;
  if (IsInteger(a) && IsBoolean(b)) return a;
  if (!IsInstant(a) || !IsInstant(b)) return nullptr;
  if (HasZone(a) || HasZone(b)) return TimestampTz();
  const auto is_finest = [](const TypePtr& type) {
    return type->Equals(arrow::timestamp(arrow::TimeUnit::NANO));
  };
  if (is_finest(a)) return a;
  return is_finest(b) ? b : Timestamp();
}

}  // namespace

bool HasZone(const TypePtr& type) {
  return type->id() == arrow::Type::TIMESTAMP &&
         !static_cast<const arrow::TimestampType&>(*type).timezone().empty();
}

Limits LimitsOf(const TypePtr& type) {
  if (IsDecimal(type)) {
    const Int128 max = PowerOfTen(DigitsOf(type).all) - 1;
    return {-max, max};
  }
  const Int128 half = Int128{1} << (type->bit_width() - 1);
  if (IsInstant(type)) return {2 - half, half - 2};
  return arrow::is_unsigned_integer(type->id()) ? Limits{0, 2 * half - 1} : Limits{-half, half - 1};
}

Digits DigitsOf(const TypePtr& type) {
  if (IsDecimal(type)) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    return {decimal.precision(), decimal.scale()};
  }
  Digits digits;
  for (Int128 rest = LimitsOf(type).max; rest > 0; rest /= 10) ++digits.all;
  return digits;
}

Int128 PowerOfTen(int exponent) {
  static constexpr auto kPowers = [] {
    std::array<Int128, kMaxDecimalDigits + 1> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  return kPowers.at(exponent);
}

Int128 DivideRounded(Int128 value, Int128 divisor) {
  const Int128 rest = value < 0 ? -(value % divisor) : value % divisor;
  if (rest < divisor - rest) return value / divisor;
  return value / divisor + (value < 0 ? -1 : 1);
}

TypePtr CommonType(std::span<const NodePtr> nodes, bool reads_text) {
  TypePtr common = arrow::null();
  bool has_text = false;
  for (const NodePtr& node : nodes) {
    if (IsText(node->type) && (node->is_literal || reads_text)) {
      has_text = true;
    } else if (!node->is_literal) {
      common = CommonOfTwo(common, node->type);
    }
    if (!common) return nullptr;
  }
  // An integer literal leaves the type of the other integers alone, if that holds it.
  const TypePtr of_others = common;
  for (const NodePtr& node : nodes) {
    if (!node->is_literal || IsText(node->type)) continue;
    if (IsInteger(of_others) && LimitsOf(of_others).Hold(node->constant->As<Int128>())) continue;
    common = CommonOfTwo(common, node->type);
    if (!common) return nullptr;
  }
  return has_text && IsUntyped(common) ? arrow::utf8() : common;
}

}  // namespace headrace::expr
