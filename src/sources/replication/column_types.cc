#include "sources/replication/column_types.h"

#include <optional>

#include <arrow/type.h>

namespace headrace::replication {
namespace {

using Copy = ColumnType::Copy;

struct BuiltIn {
  Oid oid;
  Oid array_oid;
  TypeId type;
};

// An interval is not here, since Parquet holds neither a negative one nor microseconds.
constexpr BuiltIn kBuiltIns[] = {
    {16, 1000, TypeId::kBoolean},        // boolean
    {17, 1001, TypeId::kBlob},           // bytea
    {20, 1016, TypeId::kInt64},          // bigint
    {21, 1005, TypeId::kInt16},          // smallint
    {23, 1007, TypeId::kInt32},          // integer
    {25, 1009, TypeId::kVarchar},        // text
    {114, 199, TypeId::kJson},           // json
    {700, 1021, TypeId::kFloat},         // real
    {701, 1022, TypeId::kDouble},        // double precision
    {1042, 1014, TypeId::kVarchar},      // character
    {1043, 1015, TypeId::kVarchar},      // character varying
    {1082, 1182, TypeId::kDate},         // date
    {1083, 1183, TypeId::kTime},         // time
    {1114, 1115, TypeId::kTimestamp},    // timestamp
    {1184, 1185, TypeId::kTimestampTz},  // timestamptz
    {1700, 1231, TypeId::kDecimal},      // numeric
    {2950, 2951, TypeId::kUuid},         // uuid
    {3802, 3807, TypeId::kJson},         // jsonb
};

ColumnType ScalarOf(TypeId type, int32_t modifier) {
  if (type == TypeId::kJson) return {LogicalType(type).ToArrow(), Copy::kCast};
  if (type != TypeId::kDecimal) return {LogicalType(type).ToArrow(), Copy::kBinary};
  // The modifier is 4 plus the digits and the scale, in 16 bits each. It is -1 if none were declared.
  const int32_t packed = modifier - 4;
  const std::optional<LogicalType> decimal = LogicalType::Decimal(packed >> 16, packed & 0xffff);
  return decimal ? ColumnType{decimal->ToArrow(), Copy::kCast} : ColumnType::AsText();
}

ColumnType ListOf(const ColumnType& element) {
  if (element.copy == Copy::kOutput || element.type->id() == arrow::Type::LIST) return ColumnType::AsText();
  return {arrow::list(element.type), Copy::kCast};
}

}  // namespace

ColumnType ColumnType::AsText() { return {arrow::utf8(), Copy::kOutput}; }

ColumnType ColumnTypeFor(Oid type, int32_t modifier, const std::map<Oid, DefinedType>& defined) {
  for (const BuiltIn& known : kBuiltIns) {
    if (type == known.oid) return ScalarOf(known.type, modifier);
    if (type == known.array_oid) return ListOf(ScalarOf(known.type, modifier));
  }
  const auto found = defined.find(type);
  if (found == defined.end()) return ColumnType::AsText();
  const DefinedType& own = found->second;
  if (own.is_enum) return {arrow::utf8(), Copy::kBinary};  // Its binary form is its label.
  if (own.base != 0) return ColumnTypeFor(own.base, own.modifier, defined);
  if (own.element != 0) return ListOf(ColumnTypeFor(own.element, modifier, defined));
  return ColumnType::AsText();
}

}  // namespace headrace::replication
