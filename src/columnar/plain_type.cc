#include "columnar/plain_type.h"

#include <utility>

#include <arrow/type.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/names.h"
#include "headrace/load.h"

namespace headrace {

absl::StatusOr<TypePtr> PlainType(const TypePtr& type) {
  HEADRACE_ASSIGN_OR_RETURN(const LogicalType logical, FromArrow(LogicalType::For(type)));
  if (TypePtr leaf = logical.ToArrow()) return leaf;
  TypePtr parent = DecodedType(type);
  if (logical == TypeId::kMap) parent = TypePtr(parent->field(0)->type());  // The struct of key and value.
  if (parent->num_fields() == 0) return RefusedError("a struct needs a field");
  arrow::FieldVector fields;
  for (const auto& field : parent->fields()) {
    if (logical == TypeId::kStruct) HEADRACE_RETURN_IF_ERROR(CheckName("field", field->name()));
    HEADRACE_ASSIGN_OR_RETURN(TypePtr plain, PlainType(field->type()));
    fields.push_back(arrow::field(field->name(), std::move(plain)));
  }
  if (logical == TypeId::kMap) return arrow::map(fields[0]->type(), fields[1]->type());
  return logical == TypeId::kList ? arrow::list(fields[0]->type()) : arrow::struct_(fields);
}

}  // namespace headrace
