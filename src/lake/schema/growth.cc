#include "lake/schema/growth.h"

#include <algorithm>
#include <memory>
#include <utility>

#include <absl/strings/match.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::lake {
namespace {

// The field without its parts that have no type yet. Null if it has none itself.
std::shared_ptr<arrow::Field> TypedPart(const std::shared_ptr<arrow::Field>& field) {
  const TypePtr type = DecodedType(field->type());
  if (type->id() == arrow::Type::NA) return nullptr;
  const TypeId id = LogicalType::For(type).ValueOr(LogicalType()).id();
  if (id != TypeId::kStruct && id != TypeId::kList && id != TypeId::kMap) return field;

  arrow::FieldVector children;
  for (const auto& child : ChildrenOf(*type, id)) {
    if (auto typed = TypedPart(child)) children.push_back(std::move(typed));
  }
  // If too little is left, keep it whole: an empty list or a map's keys are data, and must not read as NULL.
  if (children.size() < (id == TypeId::kMap ? 2 : 1)) return field;
  if (id == TypeId::kMap) return field->WithType(arrow::map(children[0]->type(), children[1]));
  return field->WithType(id == TypeId::kList ? arrow::list(children[0]) : arrow::struct_(children));
}

absl::Status Grow(Columns& columns, const arrow::FieldVector& fields, int depth, int64_t& last_id) {
  for (const auto& field : fields) {
    const int index = IndexOf(columns, field->name());
    if (index < 0) {
      const std::shared_ptr<arrow::Field> typed = TypedPart(field);
      if (!typed) continue;
      HEADRACE_ASSIGN_OR_RETURN(Columns added, ColumnsForFields({typed}, depth, last_id));
      columns.push_back(std::move(added[0]));
      continue;
    }
    // If the two are of different kinds, the load's conversion casts or refuses it.
    Column& column = columns[index];
    const TypePtr type = DecodedType(field->type());
    if (column.children.empty() || LogicalType::For(type).ValueOr(LogicalType()).id() != column.type.id())
      continue;

    arrow::FieldVector children = ChildrenOf(*type, column.type.id());
    if (column.type != TypeId::kStruct) {
      // The children of a list or a map match by place, whatever another program has named them.
      if (children.size() != column.children.size()) continue;
      for (size_t i = 0; i < children.size(); ++i)
        children[i] = children[i]->WithName(column.children[i].name);
    }
    const absl::Status grown = Grow(column.children, children, depth + 1, last_id);
    HEADRACE_RETURN_IF_ERROR(depth == 1 ? Annotate(grown, "column " + Quoted(column.name)) : grown);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Columns> Grown(Columns columns, const arrow::Schema& load, int64_t last_id) {
  HEADRACE_RETURN_IF_ERROR(Grow(columns, load.fields(), 1, last_id));
  return columns;
}

bool HasOnlyGrown(const Column& before, const Column& now) {
  const bool is_same = before.id == now.id && absl::EqualsIgnoreCase(before.name, now.name) &&
                       before.type == now.type && before.nullable == now.nullable;
  return is_same && before.children.size() <= now.children.size() &&
         std::equal(before.children.begin(), before.children.end(), now.children.begin(), HasOnlyGrown);
}

}  // namespace headrace::lake
