#include "columnar/plain_type.h"

#include <algorithm>

#include <arrow/extension/json.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/names.h"
#include "columnar/value_text.h"
#include "headrace/load.h"

namespace headrace {
namespace {

absl::StatusOr<TypePtr> PlainDecimal(const arrow::DecimalType& type) {
  const int64_t scale = std::max(type.scale(), 0);
  const int64_t digits = std::max<int64_t>(int64_t{type.precision()} - type.scale(), 0) + scale;
  if (digits > arrow::Decimal128Type::kMaxPrecision) {
    return RefusedError(type.ToString() + " has more than the 38 digits of a DECIMAL");
  }
  return arrow::decimal128(static_cast<int>(digits), static_cast<int>(scale));
}

absl::StatusOr<TypePtr> PlainStruct(const arrow::DataType& type) {
  if (type.num_fields() == 0) return RefusedError("a struct needs a field");
  arrow::FieldVector fields;
  for (const auto& field : type.fields()) {
    HEADRACE_RETURN_IF_ERROR(CheckName("field", field->name()));
    HEADRACE_ASSIGN_OR_RETURN(TypePtr plain, PlainType(field->type()));
    fields.push_back(arrow::field(field->name(), std::move(plain)));
  }
  return arrow::struct_(fields);
}

}  // namespace

absl::StatusOr<TypePtr> PlainType(const TypePtr& type) {
  using arrow::Type;
  TypePtr decoded = DecodedType(type);
  const Type::type id = decoded->id();
  if (id == Type::EXTENSION) {
    return ExtensionName(*decoded) == kJsonExtension ? arrow::extension::json() : decoded;
  }
  if (id == Type::HALF_FLOAT) return arrow::float32();
  if (id == Type::BOOL || arrow::is_numeric(id)) return decoded;
  if (arrow::is_decimal(id)) return PlainDecimal(static_cast<const arrow::DecimalType&>(*decoded));
  if (arrow::is_date(id)) return arrow::date32();
  if (arrow::is_time(id)) return arrow::time64(arrow::TimeUnit::MICRO);
  if (id == Type::TIMESTAMP) {
    const bool zoned = !static_cast<const arrow::TimestampType&>(*decoded).timezone().empty();
    return zoned ? arrow::timestamp(arrow::TimeUnit::MICRO, "UTC") : decoded;
  }
  if (arrow::is_interval(id) || id == Type::DURATION) return arrow::month_day_nano_interval();
  // A column of nothing but NULLs becomes text, which can take whatever comes later.
  if (arrow::is_string(id) || id == Type::STRING_VIEW || id == Type::NA) return arrow::utf8();
  if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY)
    return arrow::binary();
  if (id == Type::STRUCT) return PlainStruct(*decoded);
  if (id == Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(*decoded);
    HEADRACE_ASSIGN_OR_RETURN(TypePtr key, PlainType(map.key_type()));
    HEADRACE_ASSIGN_OR_RETURN(TypePtr item, PlainType(map.item_type()));
    return arrow::map(std::move(key), std::move(item));
  }
  if (arrow::is_list(id) || arrow::is_list_view(id)) {
    HEADRACE_ASSIGN_OR_RETURN(TypePtr element, PlainType(decoded->field(0)->type()));
    return arrow::list(std::move(element));
  }
  return RefusedError("a table cannot hold the type " + Quoted(decoded->ToString()));
}

}  // namespace headrace
