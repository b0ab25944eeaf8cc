// DuckDB's rules for the types of numbers and times, and for the type in which two values meet.
#pragma once

#include <cstdint>
#include <optional>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "expr/node.h"

namespace headrace::expr {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;

inline bool IsInteger(const TypePtr& type) { return arrow::is_integer(type->id()); }
inline bool IsDecimal(const TypePtr& type) { return type->id() == arrow::Type::DECIMAL128; }
inline bool IsReal(const TypePtr& type) { return arrow::is_floating(type->id()); }
inline bool IsNumber(const TypePtr& type) { return IsInteger(type) || IsDecimal(type) || IsReal(type); }
inline bool IsBoolean(const TypePtr& type) { return type->id() == arrow::Type::BOOL; }
inline bool IsText(const TypePtr& type) { return type->storage_id() == arrow::Type::STRING; }
inline bool IsDate(const TypePtr& type) { return type->id() == arrow::Type::DATE32; }
inline bool IsTime(const TypePtr& type) { return type->id() == arrow::Type::TIME64; }
inline bool IsInstant(const TypePtr& type) { return IsDate(type) || type->id() == arrow::Type::TIMESTAMP; }
inline bool IsInterval(const TypePtr& type) { return FormOf(*type) == Form::kInterval; }
inline bool IsUntyped(const TypePtr& type) { return type->id() == arrow::Type::NA; }
bool HasZone(const TypePtr& type);

inline TypePtr Timestamp() { return LogicalType(TypeId::kTimestamp).ToArrow(); }
inline TypePtr TimestampTz() { return LogicalType(TypeId::kTimestampTz).ToArrow(); }

// The values that a Cell of an integer, decimal, date or timestamp type may hold. Infinity is outside them.
struct Limits {
  bool Hold(Int128 value) const { return value >= min && value <= max; }
  Int128 min = 0;
  Int128 max = 0;
};
Limits LimitsOf(const TypePtr& type);

// An integer type counts as the narrowest decimal that holds it.
struct Digits {
  int all = 0;
  int scale = 0;
};
Digits DigitsOf(const TypePtr& type);

Int128 PowerOfTen(int exponent);  // From 0 to 38.
// Rounding halves away from zero, and down. The divisor is positive.
Int128 DivideRounded(Int128 value, Int128 divisor);
template <typename T>
T DivideDown(T value, T divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

// The type that all the nodes can take, as the sides of a comparison or the results of a CASE. Null if there
// is none. With `reads_text`, text takes the type of the others, as a literal always does.
TypePtr CommonType(std::span<const NodePtr> nodes, bool reads_text);

}  // namespace headrace::expr
