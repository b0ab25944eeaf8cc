#include "lake/schema/table_name.h"

#include <absl/strings/match.h>

#include "base/status.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

std::string QuotedIfNeeded(const std::string& name) {
  return absl::StrContains(name, '.') || name.starts_with('"') ? SqlIdentifier(name) : name;
}

}  // namespace

absl::StatusOr<TableName> TableName::Parse(std::string_view text) {
  HEADRACE_ASSIGN_OR_RETURN(const QualifiedName name, QualifiedName::Parse(text));
  return TableName{name.schema.value_or(kDefaultSchema), name.table};
}

std::string TableName::ToString() const {
  if (absl::EqualsIgnoreCase(schema, kDefaultSchema)) return QuotedIfNeeded(table);
  return QuotedIfNeeded(schema) + "." + QuotedIfNeeded(table);
}

}  // namespace headrace::lake
