#include "formats/json/postgres_array.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "types/json_syntax.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::formats {
namespace {

// Each Take function consumes its piece from the front of `text`, and appends that as JSON.
bool TakeElement(std::string_view& text, const arrow::DataType& type, std::string& json) {
  std::optional<std::string> value;
  if (!TakePostgresElement(text, value)) return false;
  if (value && ExtensionName(type) != kJsonExtension) {
    AppendJsonText(*value, json);
    return true;
  }
  json += value.value_or("null");
  return !value || IsJson(*value);
}

bool TakeArray(std::string_view& text, const arrow::DataType& list, std::string& json) {
  if (list.id() != arrow::Type::LIST || !absl::ConsumePrefix(&text, "{")) return false;
  const arrow::DataType& element = *list.field(0)->type();
  json += '[';
  for (bool more = !text.starts_with('}'); more;) {
    text = absl::StripLeadingAsciiWhitespace(text);
    if (!(text.starts_with('{') ? TakeArray : TakeElement)(text, element, json)) return false;
    more = absl::ConsumePrefix(&text, ",");
    if (more) json += ',';
  }
  json += ']';
  return absl::ConsumePrefix(&text, "}");
}

}  // namespace

bool TakePostgresElement(std::string_view& text, std::optional<std::string>& value) {
  value.emplace();
  if (absl::ConsumePrefix(&text, "\"")) {
    for (; !absl::ConsumePrefix(&text, "\""); text.remove_prefix(1)) {
      absl::ConsumePrefix(&text, "\\");
      if (text.empty()) return false;
      *value += text[0];
    }
    return true;
  }
  const size_t end = std::min(text.find_first_of(",{}\"\\"), text.size());
  value = absl::StripAsciiWhitespace(text.substr(0, end));
  text.remove_prefix(end);
  if (value->empty()) return false;
  if (absl::EqualsIgnoreCase(*value, "NULL")) value.reset();
  return true;
}

bool AppendPostgresArray(std::string_view text, const arrow::DataType& type, std::string& json) {
  const size_t size = json.size();
  if (TakeArray(text, type, json) && text.empty()) return true;
  json.resize(size);
  return false;
}

}  // namespace headrace::formats
