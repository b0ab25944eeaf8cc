// The names that users give tables.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "columnar/names.h"

namespace headrace::lake {

inline constexpr char kDefaultSchema[] = "main";

struct TableName {
  // As QualifiedName::Parse, with the default schema filled in.
  static absl::StatusOr<TableName> Parse(std::string_view text);

  // The shortest text that Parse turns into this name.
  std::string ToString() const;

  std::string schema;
  std::string table;
};

}  // namespace headrace::lake
