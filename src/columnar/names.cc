#include "columnar/names.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>
#include <arrow/util/utf8.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

std::string Unquoted(std::string_view text) {
  std::string_view rest = text;
  const std::optional<std::string> name = TakeQuotedName(rest);
  return name && rest.empty() ? *name : std::string(text);
}

}  // namespace

absl::Status CheckName(std::string_view what, std::string_view name, size_t max_bytes) {
  if (name.empty()) return RefusedError(absl::StrCat("a ", what, " needs a name"));
  arrow::util::InitializeUTF8();
  if (name.size() <= max_bytes && name.find('\0') == std::string_view::npos &&
      arrow::util::ValidateUTF8(name)) {
    return absl::OkStatus();
  }
  return RefusedError(absl::StrCat("the ", what, " name ", Quoted(name),
                                   " must be UTF-8 without NUL, of at most ", max_bytes, " bytes"));
}

int IndexOfField(const arrow::FieldVector& fields, std::string_view name) {
  const auto found = std::ranges::find_if(
      fields, [&](const auto& field) { return field && absl::EqualsIgnoreCase(field->name(), name); });
  return found == fields.end() ? -1 : static_cast<int>(found - fields.begin());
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

absl::StatusOr<QualifiedName> QualifiedName::Parse(std::string_view text) {
  std::string_view rest = text;
  TakeQuotedName(rest);
  const size_t dot = text.find('.', text.size() - rest.size());
  QualifiedName name = {.table = Unquoted(text)};
  if (dot != std::string_view::npos && dot > 0 && dot + 1 < text.size()) {
    name = {Unquoted(text.substr(0, dot)), Unquoted(text.substr(dot + 1))};
    HEADRACE_RETURN_IF_ERROR(CheckName("schema", *name.schema));
  }
  HEADRACE_RETURN_IF_ERROR(CheckName("table", name.table));
  return name;
}

std::string QualifiedName::ToString() const {
  const auto spelled = [](const std::string& name) {
    return absl::StrContains(name, '.') || name.starts_with('"') ? SqlIdentifier(name) : name;
  };
  return schema ? spelled(*schema) + "." + spelled(table) : spelled(table);
}

}  // namespace headrace
