#include "lake/parquet/file_schema.h"

#include <algorithm>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <parquet/schema.h>

#include "base/status.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

using arrow::Type;
using Annotation = parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;

// How a column's values are stored, and the annotation that tells readers their type.
std::pair<Storage, std::shared_ptr<const Annotation>> FormOf(const Column& column,
                                                             const arrow::DataType& type) {
  if (column.type == TypeId::kUuid) return {Storage::kUuid, Annotation::UUID()};
  if (column.type == TypeId::kJson) return {Storage::kBytes, Annotation::JSON()};
  if (arrow::is_signed_integer(type.id())) {
    return {type.bit_width() == 64 ? Storage::kInt64 : Storage::kInt32,
            Annotation::Int(type.bit_width(), true)};
  }
  if (arrow::is_unsigned_integer(type.id())) {
    return {type.bit_width() == 64 ? Storage::kUint64 : Storage::kUint32,
            Annotation::Int(type.bit_width(), false)};
  }
  switch (type.id()) {
    case Type::BOOL:
      return {Storage::kBoolean, Annotation::None()};
    case Type::FLOAT:
      return {Storage::kFloat, Annotation::None()};
    case Type::DOUBLE:
      return {Storage::kDouble, Annotation::None()};
    case Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      const int digits = decimal.precision();
      const auto annotation = Annotation::Decimal(digits, decimal.scale());
      if (digits <= 9) return {Storage::kInt32, annotation};
      return {digits <= 18 ? Storage::kInt64 : Storage::kWideDecimal, annotation};
    }
    case Type::DATE32:
      return {Storage::kInt32, Annotation::Date()};
    case Type::TIME64:
      return {Storage::kInt64, Annotation::Time(false, Annotation::TimeUnit::MICROS)};
    case Type::TIMESTAMP: {
      using Unit = Annotation::TimeUnit;
      // Parquet has no seconds.
      constexpr Unit::unit kUnits[] = {Unit::MICROS, Unit::MILLIS, Unit::MICROS, Unit::NANOS};
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      return {Storage::kInt64,
              Annotation::Timestamp(!timestamp.timezone().empty(), kUnits[timestamp.unit()])};
    }
    case Type::INTERVAL_MONTH_DAY_NANO:
      return {Storage::kInterval, Annotation::Interval()};
    case Type::STRING:
      return {Storage::kBytes, Annotation::String()};
    default:
      return {Storage::kBytes, Annotation::None()};
  }
}

struct StoredForm {
  Storage storage;
  parquet::Type::type physical;
  int width;  // As WidthOf.
};

constexpr StoredForm kStoredForms[] = {
    {Storage::kBoolean, parquet::Type::BOOLEAN, 1},
    {Storage::kInt32, parquet::Type::INT32, 4},
    {Storage::kUint32, parquet::Type::INT32, 4},
    {Storage::kInt64, parquet::Type::INT64, 8},
    {Storage::kUint64, parquet::Type::INT64, 8},
    {Storage::kFloat, parquet::Type::FLOAT, 4},
    {Storage::kDouble, parquet::Type::DOUBLE, 8},
    {Storage::kBytes, parquet::Type::BYTE_ARRAY, 0},
    {Storage::kWideDecimal, parquet::Type::FIXED_LEN_BYTE_ARRAY, 16},
    {Storage::kUuid, parquet::Type::FIXED_LEN_BYTE_ARRAY, 16},
    {Storage::kInterval, parquet::Type::FIXED_LEN_BYTE_ARRAY, 12},
};
static_assert(std::ranges::is_sorted(kStoredForms, {}, &StoredForm::storage), "a Storage is its own index");

// `above` describes the way down to the column's parent.
absl::StatusOr<NodePtr> AddColumn(const Column& column, Leaf above, bool is_key, std::vector<Leaf>& leaves) {
  const Repetition::type repetition = is_key ? Repetition::REQUIRED : Repetition::OPTIONAL;
  const int id = static_cast<int>(column.id);
  above.path.push_back({.optional = !is_key, .nullable = column.nullable && !is_key});
  above.max_definition += is_key ? 0 : 1;
  if (column.children.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(above.type, ArrowTypeOf(column));
    const auto [storage, logical] = FormOf(column, *above.type);
    above.column_id = column.id;
    above.storage = storage;
    leaves.push_back(std::move(above));
    const parquet::Type::type physical = kStoredForms[static_cast<int>(storage)].physical;
    const int length = physical == parquet::Type::FIXED_LEN_BYTE_ARRAY ? WidthOf(storage) : -1;
    return parquet::schema::PrimitiveNode::Make(column.name, repetition, logical, physical, length, id);
  }

  const bool is_map = column.type == TypeId::kMap;
  const bool repeats = column.type != TypeId::kStruct;
  above.path.back().kind = repeats ? PathStep::Kind::kList : PathStep::Kind::kStruct;
  above.max_definition += repeats ? 1 : 0;
  above.max_repetition += repeats ? 1 : 0;
  if (is_map) above.path.push_back({.kind = PathStep::Kind::kStruct, .optional = false, .nullable = false});
  parquet::schema::NodeVector children;
  for (const Column& child : column.children) {
    above.path.back().child = static_cast<int>(children.size());
    HEADRACE_ASSIGN_OR_RETURN(NodePtr node, AddColumn(child, above, is_map && children.empty(), leaves));
    children.push_back(std::move(node));
  }
  if (!repeats) return GroupNode::Make(column.name, repetition, children, nullptr, id);
  const NodePtr entries = GroupNode::Make(is_map ? "key_value" : "list", Repetition::REPEATED, children);
  return GroupNode::Make(column.name, repetition, {entries}, is_map ? Annotation::Map() : Annotation::List(),
                         id);
}

}  // namespace

int WidthOf(Storage storage) { return kStoredForms[static_cast<int>(storage)].width; }

absl::StatusOr<FileSchema> FileSchema::For(const Columns& columns) {
  FileSchema schema = {.descriptor = std::make_shared<parquet::SchemaDescriptor>()};
  parquet::schema::NodeVector nodes;
  for (const Column& column : columns) {
    HEADRACE_ASSIGN_OR_RETURN(NodePtr node, AddColumn(column, {.top_column = static_cast<int>(nodes.size())},
                                                      false, schema.leaves));
    nodes.push_back(std::move(node));
  }
  schema.descriptor->Init(GroupNode::Make("schema", Repetition::REQUIRED, nodes));
  return schema;
}

}  // namespace headrace::lake
