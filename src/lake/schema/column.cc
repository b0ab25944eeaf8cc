#include "lake/schema/column.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "headrace/load.h"
#include "lake/schema/default_value.h"

namespace headrace::lake {
namespace {

// Null if there is none.
std::shared_ptr<arrow::KeyValueMetadata> MetadataFor(const Column& column, FieldUse use) {
  if (use == FieldUse::kPublic) return nullptr;
  auto metadata = std::make_shared<arrow::KeyValueMetadata>();
  if (use != FieldUse::kDescribing) metadata->Append(kFieldIdKey, absl::StrCat(column.id));
  if (use == FieldUse::kReading) {
    if (column.initial_default) metadata->Append(kDefaultKey, *column.initial_default);
    return metadata;
  }
  if (column.default_value) metadata->Append(kDefaultKey, *column.default_value);
  if (column.default_is_computed) metadata->Append(kComputedDefaultKey, "");
  if (column.type_is_guessed) metadata->Append(kGuessedTypeKey, "true");
  return metadata->size() == 0 ? nullptr : metadata;
}

absl::StatusOr<arrow::FieldVector> FieldsOf(const Columns& columns, FieldUse use);

absl::StatusOr<TypePtr> TypeOf(const Column& column, FieldUse use) {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector fields, FieldsOf(column.children, use));
  if (column.type == TypeId::kStruct && !fields.empty()) return arrow::struct_(fields);
  if (column.type == TypeId::kList && fields.size() == 1) return arrow::list(fields[0]);
  if (column.type == TypeId::kMap && fields.size() == 2) {
    return std::make_shared<arrow::MapType>(fields[0]->WithNullable(false), fields[1]);
  }
  if (TypePtr leaf = column.type.ToArrow(); leaf && fields.empty()) return leaf;
  return absl::UnimplementedError(absl::StrCat("column ", Quoted(column.name), " has the type ",
                                               Quoted(column.type.DuckLakeName()),
                                               ", which is not supported"));
}

absl::StatusOr<arrow::FieldVector> FieldsOf(const Columns& columns, FieldUse use) {
  arrow::FieldVector fields;
  for (const Column& column : columns) {
    HEADRACE_ASSIGN_OR_RETURN(TypePtr type, TypeOf(column, use));
    fields.push_back(arrow::field(column.name, std::move(type), column.nullable, MetadataFor(column, use)));
  }
  return fields;
}

}  // namespace

arrow::FieldVector ChildrenOf(const arrow::DataType& type, TypeId id) {
  if (id == TypeId::kStruct) return type.fields();
  if (id == TypeId::kList) return {type.field(0)->WithName("element")};
  const auto& map = static_cast<const arrow::MapType&>(type);
  return {map.key_field()->WithName("key"), map.item_field()->WithName("value")};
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
    const absl::StatusOr<LogicalType> type = FromArrow(LogicalType::For(field->type()));
    if (!type.ok()) return Annotate(type.status(), place);
    Column& column = columns.emplace_back(Column{.id = last_id, .name = field->name(), .type = *type});
    column.type_is_guessed = depth == 1 && field->metadata() && field->metadata()->Contains(kGuessedTypeKey);
    if (type->ToArrow() != nullptr) continue;
    const arrow::FieldVector children = ChildrenOf(*DecodedType(field->type()), type->id());
    absl::StatusOr<Columns> below = ColumnsForFields(children, depth + 1, last_id);
    if (!below.ok()) return depth == 1 ? Annotate(below.status(), place) : below.status();
    column.children = *std::move(below);
  }
  return columns;
}

absl::StatusOr<Columns> ColumnsFor(const arrow::Schema& schema, bool declared, int64_t last_id) {
  HEADRACE_ASSIGN_OR_RETURN(Columns columns, ColumnsForFields(schema.fields(), 1, last_id));
  for (int i = 0; declared && i < schema.num_fields(); ++i) {
    const arrow::Field& field = *schema.field(i);
    Column& column = columns[i];
    column.nullable = field.nullable();
    column.type_is_guessed = false;
    if (!field.metadata() || !field.metadata()->Contains(kDefaultKey)) continue;
    HEADRACE_ASSIGN_OR_RETURN(column.default_value,
                              StoredDefault(column, *field.metadata()->Get(kDefaultKey)));
  }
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
  if (index < 0) return MissingColumnError("column " + Quoted(name));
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

std::string SignatureOf(const Column& column) {
  return absl::StrCat(column.id, " ", SqlIdentifier(absl::AsciiStrToLower(column.name)), " ",
                      column.type.DuckLakeName(), column.nullable ? "" : " not null",
                      column.children.empty() ? "" : SignatureOf(column.children));
}

std::string SignatureOf(const Columns& columns) {
  std::string signature = "(";
  for (const Column& column : columns) absl::StrAppend(&signature, SignatureOf(column), ",");
  return signature + ")";
}

}  // namespace headrace::lake
