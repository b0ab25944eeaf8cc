#include "lake/schema/column.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/value_text.h"
#include "headrace/load.h"

namespace headrace::lake {
namespace {

using arrow::TimeUnit;
using arrow::Type;

constexpr int kMaxDigits = 38;

struct LeafType {
  std::string_view name;
  TypePtr (*make)();
  std::initializer_list<Type::type> holds;  // The Arrow types that a new column of this type is made for.
};

// clang-format off
constexpr LeafType kLeafTypes[] = {
    {"boolean", [] { return arrow::boolean(); }, {Type::BOOL}},
    {"int8", [] { return arrow::int8(); }, {Type::INT8}},
    {"int16", [] { return arrow::int16(); }, {Type::INT16}},
    {"int32", [] { return arrow::int32(); }, {Type::INT32}},
    {"int64", [] { return arrow::int64(); }, {Type::INT64}},
    {"uint8", [] { return arrow::uint8(); }, {Type::UINT8}},
    {"uint16", [] { return arrow::uint16(); }, {Type::UINT16}},
    {"uint32", [] { return arrow::uint32(); }, {Type::UINT32}},
    {"uint64", [] { return arrow::uint64(); }, {Type::UINT64}},
    {"float32", [] { return arrow::float32(); }, {Type::HALF_FLOAT, Type::FLOAT}},
    {"float64", [] { return arrow::float64(); }, {Type::DOUBLE}},
    {"date", [] { return arrow::date32(); }, {Type::DATE32, Type::DATE64}},
    {"time", [] { return arrow::time64(TimeUnit::MICRO); }, {Type::TIME32, Type::TIME64}},
    {"timestamp_s", [] { return arrow::timestamp(TimeUnit::SECOND); }, {}},
    {"timestamp_ms", [] { return arrow::timestamp(TimeUnit::MILLI); }, {}},
    {"timestamp", [] { return arrow::timestamp(TimeUnit::MICRO); }, {}},
    {"timestamp_us", [] { return arrow::timestamp(TimeUnit::MICRO); }, {}},
    {"timestamp_ns", [] { return arrow::timestamp(TimeUnit::NANO); }, {}},
    {"timestamptz", [] { return arrow::timestamp(TimeUnit::MICRO, "UTC"); }, {}},
    {"interval", [] { return arrow::month_day_nano_interval(); },
     {Type::INTERVAL_MONTHS, Type::INTERVAL_DAY_TIME, Type::INTERVAL_MONTH_DAY_NANO, Type::DURATION}},
    // A column of nothing but NULLs becomes text, which can take whatever comes later.
    {"varchar", [] { return arrow::utf8(); }, {Type::STRING, Type::LARGE_STRING, Type::STRING_VIEW, Type::NA}},
    {"blob", [] { return arrow::binary(); },
     {Type::BINARY, Type::LARGE_BINARY, Type::BINARY_VIEW, Type::FIXED_SIZE_BINARY}},
    {"json", [] { return arrow::extension::json(); }, {}},
    {"uuid", [] { return arrow::extension::uuid(); }, {}},
};
// clang-format on

absl::StatusOr<std::string> LeafNameFor(const arrow::DataType& type) {
  if (ExtensionName(type) == kUuidExtension) return "uuid";
  if (ExtensionName(type) == kJsonExtension) return "json";
  if (type.id() == Type::TIMESTAMP) {
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    constexpr const char* kNames[] = {"timestamp_s", "timestamp_ms", "timestamp", "timestamp_ns"};
    return timestamp.timezone().empty() ? kNames[timestamp.unit()] : "timestamptz";
  }
  if (arrow::is_decimal(type.id())) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    const int64_t scale = std::max(decimal.scale(), 0);
    const int64_t digits = std::max<int64_t>(int64_t{decimal.precision()} - decimal.scale(), 0) + scale;
    if (digits <= kMaxDigits) return absl::StrCat("decimal(", digits, ",", scale, ")");
    return RefusedError(
        absl::StrCat(type.ToString(), " has more than the ", kMaxDigits, " digits of a DECIMAL"));
  }
  for (const LeafType& leaf : kLeafTypes) {
    if (std::ranges::find(leaf.holds, type.id()) != leaf.holds.end()) return std::string(leaf.name);
  }
  return RefusedError("a lake cannot hold the type " + Quoted(type.ToString()));
}

absl::StatusOr<Columns> ColumnsForFields(const arrow::FieldVector& fields, int depth, int64_t& last_id) {
  if (depth > kMaxDepth)
    return RefusedError(absl::StrCat("types may be nested at most ", kMaxDepth, " deep"));
  if (fields.empty()) return RefusedError(depth == 1 ? "a table needs a column" : "a struct needs a field");
  const std::string noun = depth == 1 ? "column" : "field";
  Columns columns;
  std::set<std::string> names;
  for (const auto& field : fields) {
    const std::string place = noun + " " + Quoted(field->name());
    HEADRACE_RETURN_IF_ERROR(CheckName(noun, field->name()));
    if (!names.insert(absl::AsciiStrToLower(field->name())).second) {
      return RefusedError(place + " appears twice");
    }
    if (++last_id > kMaxColumns) {
      return RefusedError(
          absl::StrCat("a table may have at most ", kMaxColumns, " columns, with nested and dropped ones"));
    }
    Column& column = columns.emplace_back(Column{.id = last_id, .name = field->name()});
    const TypePtr type = DecodedType(field->type());
    arrow::FieldVector children;
    if (type->id() == Type::STRUCT) {
      column.type = "struct";
      children = type->fields();
    } else if (type->id() == Type::MAP) {
      const auto& map = static_cast<const arrow::MapType&>(*type);
      column.type = "map";
      children = {map.key_field()->WithName("key"), map.item_field()->WithName("value")};
    } else if (arrow::is_list(type->id()) || arrow::is_list_view(type->id())) {
      column.type = "list";
      children = {type->field(0)->WithName("element")};
    } else {
      absl::StatusOr<std::string> name = LeafNameFor(*type);
      if (!name.ok()) return Annotate(name.status(), place);
      column.type = *std::move(name);
      continue;
    }
    absl::StatusOr<Columns> below = ColumnsForFields(children, depth + 1, last_id);
    if (!below.ok()) return depth == 1 ? Annotate(below.status(), place) : below.status();
    column.children = *std::move(below);
  }
  return columns;
}

absl::StatusOr<arrow::FieldVector> FieldsOf(const Columns& columns, FieldUse use);

absl::StatusOr<TypePtr> TypeOf(const Column& column, FieldUse use) {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector fields, FieldsOf(column.children, use));
  if (column.type == "struct" && !fields.empty()) return arrow::struct_(fields);
  if (column.type == "list" && fields.size() == 1) return arrow::list(fields[0]);
  if (column.type == "map" && fields.size() == 2) {
    return std::make_shared<arrow::MapType>(fields[0]->WithNullable(false), fields[1]);
  }
  if (TypePtr leaf = LeafTypeNamed(column.type); leaf && fields.empty()) return leaf;
  return absl::UnimplementedError(absl::StrCat("column ", Quoted(column.name), " has the type ",
                                               Quoted(column.type), ", which is not supported"));
}

absl::StatusOr<arrow::FieldVector> FieldsOf(const Columns& columns, FieldUse use) {
  arrow::FieldVector fields;
  for (const Column& column : columns) {
    HEADRACE_ASSIGN_OR_RETURN(TypePtr type, TypeOf(column, use));
    std::shared_ptr<arrow::KeyValueMetadata> metadata;
    if (use != FieldUse::kPublic) {
      metadata = arrow::key_value_metadata({kFieldIdKey}, {absl::StrCat(column.id)});
      const bool loading = use == FieldUse::kLoading;
      if (const auto& text = loading ? column.default_value : column.initial_default) {
        metadata->Append(kDefaultKey, *text);
        if (loading && column.default_is_computed) metadata->Append(kComputedDefaultKey, "");
      }
    }
    fields.push_back(arrow::field(column.name, std::move(type), column.nullable, std::move(metadata)));
  }
  return fields;
}

}  // namespace

absl::StatusOr<Columns> ColumnsFor(const arrow::Schema& schema, bool keep_not_null, int64_t last_id) {
  HEADRACE_ASSIGN_OR_RETURN(Columns columns, ColumnsForFields(schema.fields(), 1, last_id));
  for (int i = 0; keep_not_null && i < schema.num_fields(); ++i)
    columns[i].nullable = schema.field(i)->nullable();
  return columns;
}

int IndexOf(const Columns& columns, std::string_view name) {
  const auto found = std::ranges::find_if(
      columns, [&](const Column& column) { return absl::EqualsIgnoreCase(column.name, name); });
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

int IndexOfId(const Columns& columns, int64_t id) {
  const auto found = std::ranges::find(columns, id, &Column::id);
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

absl::StatusOr<int> FindColumn(const Columns& columns, std::string_view name) {
  const int index = IndexOf(columns, name);
  if (index < 0) return RefusedError("the table has no column " + Quoted(name));
  return index;
}

int CountLeaves(const Columns& columns) {
  int leaves = 0;
  for (const Column& column : columns) leaves += column.children.empty() ? 1 : CountLeaves(column.children);
  return leaves;
}

absl::StatusOr<std::shared_ptr<arrow::Schema>> ArrowSchemaOf(const Columns& columns, FieldUse use) {
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector fields, FieldsOf(columns, use));
  return arrow::schema(std::move(fields));
}

absl::StatusOr<TypePtr> ArrowTypeOf(const Column& column) { return TypeOf(column, FieldUse::kPublic); }

TypePtr LeafTypeNamed(std::string_view name) {
  for (const LeafType& leaf : kLeafTypes) {
    if (leaf.name == name) return leaf.make();
  }
  if (!absl::ConsumePrefix(&name, "decimal(") || !absl::ConsumeSuffix(&name, ")")) return nullptr;
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(name, absl::MaxSplits(',', 1));
  int digits = 0;
  int scale = 0;
  const bool valid = absl::SimpleAtoi(parts.first, &digits) && absl::SimpleAtoi(parts.second, &scale) &&
                     digits >= 1 && digits <= kMaxDigits && scale >= 0 && scale <= digits;
  return valid ? arrow::decimal128(digits, scale) : nullptr;
}

std::string SignatureOf(const Column& column) {
  return absl::StrCat(column.id, " ", SqlIdentifier(absl::AsciiStrToLower(column.name)), " ", column.type,
                      column.nullable ? "" : " not null",
                      column.children.empty() ? "" : SignatureOf(column.children));
}

std::string SignatureOf(const Columns& columns) {
  std::string signature = "(";
  for (const Column& column : columns) absl::StrAppend(&signature, SignatureOf(column), ",");
  return signature + ")";
}

}  // namespace headrace::lake
