#include "lake/schema/table_name.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "columnar/value_text.h"
#include "lake/schema/column.h"

namespace headrace::lake {
namespace {

std::string Unquoted(std::string_view text) {
  std::string_view rest = text;
  const std::optional<std::string> name = TakeQuotedName(rest);
  return name && rest.empty() ? *name : std::string(text);
}

std::string QuotedIfNeeded(const std::string& name) {
  return absl::StrContains(name, '.') || name.starts_with('"') ? SqlIdentifier(name) : name;
}

}  // namespace

absl::StatusOr<TableName> TableName::Parse(std::string_view text) {
  std::string_view rest = text;
  TakeQuotedName(rest);
  const size_t dot = text.find('.', text.size() - rest.size());
  TableName name = {kDefaultSchema, Unquoted(text)};
  if (dot != std::string_view::npos && dot > 0 && dot + 1 < text.size()) {
    name = {Unquoted(text.substr(0, dot)), Unquoted(text.substr(dot + 1))};
  }
  HEADRACE_RETURN_IF_ERROR(CheckName("schema", name.schema));
  HEADRACE_RETURN_IF_ERROR(CheckName("table", name.table));
  return name;
}

std::string TableName::ToString() const {
  if (absl::EqualsIgnoreCase(schema, kDefaultSchema)) return QuotedIfNeeded(table);
  return QuotedIfNeeded(schema) + "." + QuotedIfNeeded(table);
}

std::optional<std::string> TakeQuotedName(std::string_view& text) {
  std::string_view rest = text;
  std::string name;
  while (absl::ConsumePrefix(&rest, "\"")) {
    const size_t close = rest.find('"');
    if (close == std::string_view::npos) break;
    name += rest.substr(0, close);
    rest.remove_prefix(close + 1);
    if (!rest.starts_with('"')) {
      text = rest;
      return name;
    }
    name += '"';
  }
  return std::nullopt;
}

}  // namespace headrace::lake
