// The types that a column can have, their names in SQL and in DuckLake, and their Arrow types.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

namespace headrace {

using ArrayPtr = std::shared_ptr<arrow::Array>;
using TypePtr = std::shared_ptr<arrow::DataType>;

inline constexpr int kMaxDecimalDigits = 38;

// clang-format off
enum class TypeId : uint8_t {
  kBoolean, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64, kFloat, kDouble, kDecimal,
  kDate, kTime, kTimestampS, kTimestampMs, kTimestamp, kTimestampNs, kTimestampTz, kInterval,
  kVarchar, kBlob, kJson, kUuid, kList, kStruct, kMap,
  kUnknown,  // A type that another program wrote to the catalog, such as DuckDB's HUGEINT.
};
// clang-format on

// The type of one column or field. A list, struct or map does not hold the types of its children, because
// DuckLake stores each child as a column of its own.
class LogicalType {
 public:
  // Implicit, so that `type == TypeId::kJson` works. For a decimal, call Decimal instead.
  LogicalType(TypeId id = TypeId::kUnknown) : id_(id) {}
  // Unset unless there are 1 to 38 digits, and the scale is between 0 and that number.
  static std::optional<LogicalType> Decimal(int64_t digits, int64_t scale);

  // The type that a new column gets for these Arrow values. Fails for a union, and for too long a decimal.
  static arrow::Result<LogicalType> For(const TypePtr& type);

  // From one word of SQL in any case, such as BIGINT, int8 or text. DECIMAL means DECIMAL(18,3).
  static LogicalType FromSqlName(std::string_view name);

  // DuckLake's names are such as int64, decimal(9,2) and list. Every name comes back as it was given, even
  // one that is unknown, so that rewriting a row of the catalog never changes its type.
  static LogicalType FromDuckLakeName(std::string_view name);
  std::string DuckLakeName() const;

  TypeId id() const { return id_; }

  // Null for a list, struct or map, and for an unknown type.
  TypePtr ToArrow() const;

  bool operator==(const LogicalType& other) const;

 private:
  TypeId id_;
  uint8_t digits_ = 0;  // Of a decimal, as is the scale.
  uint8_t scale_ = 0;
  std::string stored_name_;  // Set by FromDuckLakeName.
};

// Such as BIGINT or STRUCT(a DATE, b VARCHAR[]). Arrow's own name for a type that SQL does not have.
std::string SqlTypeName(const arrow::DataType& type);

// `name` in double quotes, as SQL writes an identifier.
std::string SqlIdentifier(std::string_view name);
// `text`, which has no NUL, in single quotes.
std::string SqlLiteral(std::string_view text);

// The name of an extension type, or empty for any other type.
std::string ExtensionName(const arrow::DataType& type);
inline constexpr std::string_view kUuidExtension = "arrow.uuid";
inline constexpr std::string_view kJsonExtension = "arrow.json";

// The type under any extension type. It lives as long as `type`.
const arrow::DataType& StorageOf(const arrow::DataType& type);

// The type under any dictionary or run-end encoding, and under any extension but UUID and JSON.
TypePtr DecodedType(TypePtr type);

inline constexpr int64_t kNanosPerSecond = 1'000'000'000;

constexpr int64_t TicksPerSecond(arrow::TimeUnit::type unit) {
  constexpr int64_t kTicks[] = {1, 1'000, 1'000'000, kNanosPerSecond};
  return kTicks[unit];
}

}  // namespace headrace
