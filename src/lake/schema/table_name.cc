#include "lake/schema/table_name.h"

#include <absl/strings/match.h>

#include "base/status.h"
#include "types/logical_type.h"

namespace headrace::lake {

absl::StatusOr<TableName> TableName::Parse(std::string_view text) {
  HEADRACE_ASSIGN_OR_RETURN(const QualifiedName name, QualifiedName::Parse(text));
  return TableName{name.schema.value_or(kDefaultSchema), name.table};
}

std::string TableName::ToString() const {
  const bool is_in_default = absl::EqualsIgnoreCase(schema, kDefaultSchema);
  return QualifiedName{is_in_default ? std::nullopt : std::optional(schema), table}.ToString();
}

}  // namespace headrace::lake
