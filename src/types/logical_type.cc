#include "types/logical_type.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/text.h"

namespace headrace {
namespace {

using arrow::TimeUnit;
using arrow::Type;

struct TypeRow {
  TypeId id;
  std::string_view ducklake_name;
  std::string_view sql_name;
  std::string_view sql_aliases;
  TypePtr (*make_arrow)() = nullptr;
};

// One row for each TypeId but kUnknown, in the order of the enum.
// clang-format off
constexpr TypeRow kTypeRows[] = {
    {TypeId::kBoolean, "boolean", "BOOLEAN", "bool", [] { return arrow::boolean(); }},
    {TypeId::kInt8, "int8", "TINYINT", "int1", [] { return arrow::int8(); }},
    {TypeId::kInt16, "int16", "SMALLINT", "int2 int16", [] { return arrow::int16(); }},
    {TypeId::kInt32, "int32", "INTEGER", "int int4 int32", [] { return arrow::int32(); }},
    // In SQL, INT8 has eight bytes and not eight bits.
    {TypeId::kInt64, "int64", "BIGINT", "long int8 int64", [] { return arrow::int64(); }},
    {TypeId::kUint8, "uint8", "UTINYINT", "uint8", [] { return arrow::uint8(); }},
    {TypeId::kUint16, "uint16", "USMALLINT", "uint16", [] { return arrow::uint16(); }},
    {TypeId::kUint32, "uint32", "UINTEGER", "uint32", [] { return arrow::uint32(); }},
    {TypeId::kUint64, "uint64", "UBIGINT", "uint64", [] { return arrow::uint64(); }},
    {TypeId::kFloat, "float32", "FLOAT", "real float4 float32", [] { return arrow::float32(); }},
    {TypeId::kDouble, "float64", "DOUBLE", "float8 float64", [] { return arrow::float64(); }},
    {TypeId::kDecimal, "decimal", "DECIMAL", "numeric"},
    {TypeId::kDate, "date", "DATE", "", [] { return arrow::date32(); }},
    {TypeId::kTime, "time", "TIME", "", [] { return arrow::time64(TimeUnit::MICRO); }},
    {TypeId::kTimestampS, "timestamp_s", "TIMESTAMP_S", "", [] { return arrow::timestamp(TimeUnit::SECOND); }},
    {TypeId::kTimestampMs, "timestamp_ms", "TIMESTAMP_MS", "", [] { return arrow::timestamp(TimeUnit::MILLI); }},
    {TypeId::kTimestamp, "timestamp", "TIMESTAMP", "datetime timestamp_us",
     [] { return arrow::timestamp(TimeUnit::MICRO); }},
    {TypeId::kTimestampNs, "timestamp_ns", "TIMESTAMP_NS", "", [] { return arrow::timestamp(TimeUnit::NANO); }},
    {TypeId::kTimestampTz, "timestamptz", "TIMESTAMPTZ", "", [] { return arrow::timestamp(TimeUnit::MICRO, "UTC"); }},
    {TypeId::kInterval, "interval", "INTERVAL", "", [] { return arrow::month_day_nano_interval(); }},
    {TypeId::kVarchar, "varchar", "VARCHAR", "text string char", [] { return arrow::utf8(); }},
    {TypeId::kBlob, "blob", "BLOB", "bytea binary varbinary", [] { return arrow::binary(); }},
    {TypeId::kJson, "json", "JSON", "", [] { return arrow::extension::json(); }},
    {TypeId::kUuid, "uuid", "UUID", "", [] { return arrow::extension::uuid(); }},
    {TypeId::kList, "list"},
    {TypeId::kStruct, "struct"},
    {TypeId::kMap, "map"},
};
// clang-format on
static_assert(std::size(kTypeRows) == static_cast<size_t>(TypeId::kUnknown));

const TypeRow& RowOf(TypeId id) { return kTypeRows[static_cast<size_t>(id)]; }

// `type` is a DecodedType.
TypeId IdFor(const arrow::DataType& type) {
  const Type::type id = type.id();
  if (id == Type::EXTENSION) return ExtensionName(type) == kUuidExtension ? TypeId::kUuid : TypeId::kJson;
  if (id == Type::TIMESTAMP) {
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    using enum TypeId;
    constexpr TypeId kByUnit[] = {kTimestampS, kTimestampMs, kTimestamp, kTimestampNs};
    return timestamp.timezone().empty() ? kByUnit[timestamp.unit()] : kTimestampTz;
  }
  if (id == Type::HALF_FLOAT) return TypeId::kFloat;
  if (arrow::is_date(id)) return TypeId::kDate;
  if (arrow::is_time(id)) return TypeId::kTime;
  if (arrow::is_interval(id) || id == Type::DURATION) return TypeId::kInterval;
  // A column of nothing but NULLs becomes text, which can take whatever comes later.
  if (arrow::is_string(id) || id == Type::STRING_VIEW || id == Type::NA) return TypeId::kVarchar;
  if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY) return TypeId::kBlob;
  if (id == Type::STRUCT) return TypeId::kStruct;
  if (id == Type::MAP) return TypeId::kMap;
  if (arrow::is_list(id) || arrow::is_list_view(id)) return TypeId::kList;
  for (const TypeRow& row : kTypeRows) {
    if (row.make_arrow != nullptr && row.make_arrow()->id() == id) return row.id;
  }
  return TypeId::kUnknown;
}

LogicalType ParseDuckLakeName(std::string_view name) {
  if (name == "timestamp_us") return TypeId::kTimestamp;
  for (const TypeRow& row : kTypeRows) {
    if (row.ducklake_name == name && row.id != TypeId::kDecimal) return row.id;
  }
  if (!absl::ConsumePrefix(&name, "decimal(") || !absl::ConsumeSuffix(&name, ")")) return {};
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(name, absl::MaxSplits(',', 1));
  int digits = 0;
  int scale = 0;
  if (!absl::SimpleAtoi(parts.first, &digits) || !absl::SimpleAtoi(parts.second, &scale)) return {};
  return LogicalType::Decimal(digits, scale).value_or(LogicalType());
}

void AppendFieldAsSql(std::string* out, const std::shared_ptr<arrow::Field>& field) {
  const std::string& name = field->name();
  const bool is_bare = !name.empty() && !absl::ascii_isdigit(name[0]) &&
                       std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  absl::StrAppend(out, is_bare ? name : SqlIdentifier(name), " ", SqlTypeName(*field->type()));
}

}  // namespace

std::optional<LogicalType> LogicalType::Decimal(int64_t digits, int64_t scale) {
  if (digits < 1 || digits > kMaxDecimalDigits || scale < 0 || scale > digits) return std::nullopt;
  LogicalType type = TypeId::kDecimal;
  type.digits_ = static_cast<uint8_t>(digits);
  type.scale_ = static_cast<uint8_t>(scale);
  return type;
}

arrow::Result<LogicalType> LogicalType::For(const TypePtr& type) {
  const TypePtr decoded = DecodedType(type);
  if (arrow::is_decimal(decoded->id())) {
    // Arrow's scale may be negative, or larger than the precision. SQL's may be neither.
    const auto& decimal = static_cast<const arrow::DecimalType&>(*decoded);
    const int64_t scale = std::max(decimal.scale(), 0);
    const int64_t whole_digits = std::max<int64_t>(int64_t{decimal.precision()} - decimal.scale(), 0);
    if (std::optional<LogicalType> fitting = Decimal(whole_digits + scale, scale)) return *std::move(fitting);
    return arrow::Status::Invalid(decimal.ToString(), " has more than the 38 digits of a DECIMAL");
  }
  if (const TypeId id = IdFor(*decoded); id != TypeId::kUnknown) return LogicalType(id);
  return arrow::Status::Invalid("a table cannot hold the type ", Quoted(decoded->ToString()));
}

LogicalType LogicalType::FromSqlName(std::string_view name) {
  for (const TypeRow& row : kTypeRows) {
    const std::string names = absl::StrCat(row.sql_name, " ", row.sql_aliases);
    for (const std::string_view known : absl::StrSplit(names, ' ', absl::SkipEmpty())) {
      if (absl::EqualsIgnoreCase(name, known)) return row.id == TypeId::kDecimal ? *Decimal(18, 3) : row.id;
    }
  }
  return {};
}

LogicalType LogicalType::FromDuckLakeName(std::string_view name) {
  LogicalType type = ParseDuckLakeName(name);
  type.stored_name_ = name;
  return type;
}

std::string LogicalType::DuckLakeName() const {
  if (!stored_name_.empty() || id_ == TypeId::kUnknown) return stored_name_;
  if (id_ == TypeId::kDecimal) return absl::StrCat("decimal(", int{digits_}, ",", int{scale_}, ")");
  return std::string(RowOf(id_).ducklake_name);
}

TypePtr LogicalType::ToArrow() const {
  if (id_ == TypeId::kDecimal) return arrow::decimal128(digits_, scale_);
  if (id_ == TypeId::kUnknown || RowOf(id_).make_arrow == nullptr) return nullptr;
  return RowOf(id_).make_arrow();
}

bool LogicalType::operator==(const LogicalType& other) const {
  return id_ == other.id_ && digits_ == other.digits_ && scale_ == other.scale_ &&
         (id_ != TypeId::kUnknown || stored_name_ == other.stored_name_);
}

std::string SqlTypeName(const arrow::DataType& type) {
  switch (type.id()) {
    case Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return absl::StrCat("DECIMAL(", decimal.precision(), ",", decimal.scale(), ")");
    }
    case Type::TIMESTAMP: {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      constexpr const char* kUnits[] = {"_S", "_MS", "", "_NS"};
      return absl::StrCat("TIMESTAMP", timestamp.timezone().empty() ? "" : "TZ", kUnits[timestamp.unit()]);
    }
    case Type::LIST:
      return SqlTypeName(*type.field(0)->type()) + "[]";
    case Type::MAP: {
      const auto& map = static_cast<const arrow::MapType&>(type);
      return absl::StrCat("MAP(", SqlTypeName(*map.key_type()), ", ", SqlTypeName(*map.item_type()), ")");
    }
    case Type::STRUCT:
      return absl::StrCat("STRUCT(", absl::StrJoin(type.fields(), ", ", AppendFieldAsSql), ")");
    default:
      for (const TypeRow& row : kTypeRows) {
        const TypePtr known = row.make_arrow != nullptr ? row.make_arrow() : nullptr;
        if (known && known->id() == type.id() && ExtensionName(*known) == ExtensionName(type)) {
          return std::string(row.sql_name);
        }
      }
      return type.ToString();
  }
}

std::string SqlLiteral(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "''"}}), "'");
}

std::string SqlIdentifier(std::string_view name) {
  return absl::StrCat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

std::string ExtensionName(const arrow::DataType& type) {
  if (type.id() != Type::EXTENSION) return {};
  return static_cast<const arrow::ExtensionType&>(type).extension_name();
}

const arrow::DataType& StorageOf(const arrow::DataType& type) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): types are never temporaries.
  if (type.id() != Type::EXTENSION) return type;
  return StorageOf(*static_cast<const arrow::ExtensionType&>(type).storage_type());
}

TypePtr DecodedType(TypePtr type) {
  switch (type->id()) {
    case Type::DICTIONARY:
      return DecodedType(static_cast<const arrow::DictionaryType&>(*type).value_type());
    case Type::RUN_END_ENCODED:
      return DecodedType(static_cast<const arrow::RunEndEncodedType&>(*type).value_type());
    case Type::EXTENSION:
      if (ExtensionName(*type) == kUuidExtension || ExtensionName(*type) == kJsonExtension) return type;
      return DecodedType(static_cast<const arrow::ExtensionType&>(*type).storage_type());
    default:
      return type;
  }
}

}  // namespace headrace
