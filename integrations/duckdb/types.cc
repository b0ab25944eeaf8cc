#include "types.h"

#include <duckdb/common/type_visitor.hpp>

#include <arrow/array.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/type.h>

#include "errors.h"
#include "headrace/load.h"
#include "versions.h"

namespace headrace::duck {
namespace {

using duckdb::LogicalType;
using TypeId = duckdb::LogicalTypeId;

// For a type without parameters. Null if it has no equal in Arrow.
std::shared_ptr<arrow::DataType> ArrowTypeOf(TypeId id) {
  using Unit = arrow::TimeUnit;
  switch (id) {
    case TypeId::SQLNULL:
      return arrow::null();
    case TypeId::BOOLEAN:
      return arrow::boolean();
    case TypeId::TINYINT:
      return arrow::int8();
    case TypeId::SMALLINT:
      return arrow::int16();
    case TypeId::INTEGER:
      return arrow::int32();
    case TypeId::BIGINT:
      return arrow::int64();
    case TypeId::UTINYINT:
      return arrow::uint8();
    case TypeId::USMALLINT:
      return arrow::uint16();
    case TypeId::UINTEGER:
      return arrow::uint32();
    case TypeId::UBIGINT:
      return arrow::uint64();
    case TypeId::FLOAT:
      return arrow::float32();
    case TypeId::DOUBLE:
      return arrow::float64();
    case TypeId::BLOB:
      return arrow::binary();
    case TypeId::UUID:
      return arrow::extension::uuid();
    case TypeId::DATE:
      return arrow::date32();
    case TypeId::TIME:
      return arrow::time64(Unit::MICRO);
    case TypeId::TIME_NS:
      return kConvertsNanosecondTimes ? arrow::time64(Unit::NANO) : nullptr;
    case TypeId::TIMESTAMP_SEC:
      return arrow::timestamp(Unit::SECOND);
    case TypeId::TIMESTAMP_MS:
      return arrow::timestamp(Unit::MILLI);
    case TypeId::TIMESTAMP:
      return arrow::timestamp(Unit::MICRO);
    case TypeId::TIMESTAMP_NS:
      return arrow::timestamp(Unit::NANO);
    case TypeId::TIMESTAMP_TZ:
      return arrow::timestamp(Unit::MICRO, "UTC");
    case TypeId::INTERVAL:
      return arrow::month_day_nano_interval();
    default:
      return nullptr;
  }
}

TravelType TravelListOf(const LogicalType& element_type) {
  const TravelType element = TravelTypeOf(element_type);
  return {LogicalType::LIST(element.duck), arrow::list(element.arrow)};
}

TravelType TravelStructOf(const LogicalType& type) {
  duckdb::child_list_t<LogicalType> duck_fields;
  arrow::FieldVector arrow_fields;
  for (const auto& [name, field_type] : duckdb::StructType::GetChildTypes(type)) {
    const TravelType field = TravelTypeOf(field_type);
    duck_fields.emplace_back(name, field.duck);
    arrow_fields.push_back(arrow::field(name, field.arrow));
  }
  return {LogicalType::STRUCT(std::move(duck_fields)), arrow::struct_(arrow_fields)};
}

// DuckDB rounds the text of such a value to `decimals`.
void CheckDecimals(const arrow::StringArray& texts, size_t decimals, const LogicalType& type) {
  for (const std::optional<std::string_view> text : texts) {
    const size_t point = text ? text->find('.') : std::string_view::npos;
    if (point == std::string_view::npos) continue;
    const std::string_view rest = text->substr(point + 1);
    const std::string_view fraction = rest.substr(0, rest.find_first_not_of("0123456789"));
    if (fraction.find_first_not_of('0', decimals) != std::string_view::npos)
      Check(RefusedError(InQuotes(std::string(text->substr(0, 120))) + " would be rounded as a " +
                         type.ToString()));
  }
}

}  // namespace

TravelType TravelTypeOf(const LogicalType& type) {
  if (type.IsJSONType()) return {type, arrow::extension::json()};
  switch (type.id()) {
    case TypeId::HUGEINT:
    case TypeId::UHUGEINT:
      return {LogicalType::DECIMAL(38, 0), arrow::decimal128(38, 0)};
    case TypeId::DECIMAL:
      return {type,
              arrow::decimal128(duckdb::DecimalType::GetWidth(type), duckdb::DecimalType::GetScale(type))};
    case TypeId::LIST:
      return TravelListOf(duckdb::ListType::GetChildType(type));
    case TypeId::ARRAY:
      return TravelListOf(duckdb::ArrayType::GetChildType(type));
    case TypeId::STRUCT:
      return TravelStructOf(type);
    case TypeId::MAP: {
      const TravelType key = TravelTypeOf(duckdb::MapType::KeyType(type));
      const TravelType value = TravelTypeOf(duckdb::MapType::ValueType(type));
      return {LogicalType::MAP(key.duck, value.duck), arrow::map(key.arrow, value.arrow)};
    }
    default:
      if (auto equal = ArrowTypeOf(type.id())) return {type, std::move(equal)};
      return {LogicalType::VARCHAR, arrow::utf8()};
  }
}

void CheckTravels(const std::string& column, const LogicalType& type) {
  if (duckdb::TypeVisitor::Contains(type, TypeId::UNION) ||
      duckdb::TypeVisitor::Contains(type, TypeId::VARIANT)) {
    Check(
        RefusedError("column " + InQuotes(column) +
                     " has a UNION or a VARIANT, whose values would lose their types; use JSON or a STRUCT"));
  }
}

// Arrow counts the time of an interval in nanoseconds, which overflow after 292 years.
void CheckCanSend(duckdb::Vector& values, duckdb::idx_t count) {
  const LogicalType& type = values.GetType();
  if (!duckdb::TypeVisitor::Contains(type, TypeId::INTERVAL)) return;
  values.Flatten(count);
  if (type.id() == TypeId::STRUCT) {
    for (const auto& field : duckdb::StructVector::GetEntries(values)) CheckCanSend(*field, count);
  } else if (type.id() != TypeId::INTERVAL) {
    CheckCanSend(duckdb::ListVector::GetEntry(values), duckdb::ListVector::GetListSize(values));
  } else {
    const auto* const intervals = duckdb::FlatVector::GetData<duckdb::interval_t>(values);
    for (duckdb::idx_t row = 0; row < count; ++row) {
      int64_t nanoseconds = 0;
      if (!duckdb::FlatVector::IsNull(values, row) &&
          __builtin_mul_overflow(intervals[row].micros, 1000, &nanoseconds))
        Check(RefusedError("the INTERVAL " + values.GetValue(row).ToString() +
                           " has too many hours for Arrow"));
    }
  }
}

void CheckCanStore(const arrow::Array& values, const LogicalType& type) {
  const auto elements = [&] {
    const auto& lists = static_cast<const arrow::ListArray&>(values);
    return lists.values()->Slice(lists.value_offset(0),
                                 lists.value_offset(lists.length()) - lists.value_offset(0));
  };
  switch (type.id()) {
    case TypeId::BIGNUM:
      return CheckDecimals(static_cast<const arrow::StringArray&>(values), 0, type);
    case TypeId::TIME_TZ:
      return CheckDecimals(static_cast<const arrow::StringArray&>(values), 6, type);
    case TypeId::TIME_NS:
      if (!kConvertsNanosecondTimes) CheckDecimals(static_cast<const arrow::StringArray&>(values), 9, type);
      return;
    case TypeId::INTERVAL:
      for (const auto interval : static_cast<const arrow::MonthDayNanoIntervalArray&>(values)) {
        if (interval && interval->nanoseconds % 1000 != 0)
          Check(RefusedError("DuckDB keeps an INTERVAL in whole microseconds"));
      }
      return;
    case TypeId::LIST:
    case TypeId::MAP:
      return CheckCanStore(*elements(), duckdb::ListType::GetChildType(type));
    case TypeId::ARRAY:
      return CheckCanStore(*elements(), duckdb::ArrayType::GetChildType(type));
    case TypeId::STRUCT:
      for (int i = 0; i < values.num_fields(); ++i) {
        CheckCanStore(*static_cast<const arrow::StructArray&>(values).field(i),
                      duckdb::StructType::GetChildType(type, i));
      }
      return;
    default:
      return;
  }
}

}  // namespace headrace::duck
