// The names that users give tables.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace headrace::lake {

inline constexpr char kDefaultSchema[] = "main";

struct TableName {
  // Splits at the first dot outside double quotes. Text that does not split into two names is one name.
  static absl::StatusOr<TableName> Parse(std::string_view text);

  // The shortest text that Parse turns into this name.
  std::string ToString() const;

  std::string schema;
  std::string table;
};

// Removes an identifier in double quotes from the front of `text`, if one is there.
std::optional<std::string> TakeQuotedName(std::string_view& text);

}  // namespace headrace::lake
