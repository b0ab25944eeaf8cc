// The names that users give tables and columns. QualifiedName is in headrace/columnar.h.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "headrace/columnar.h"

namespace headrace {

inline constexpr size_t kMaxNameBytes = 1024;

// Refuses a name that is empty, too long, not UTF-8, or holds a NUL. `what` is such as "column".
absl::Status CheckName(std::string_view what, std::string_view name, size_t max_bytes = kMaxNameBytes);

// The index of the field with this name, whatever its case, or -1. Some of the fields may be null.
int IndexOfField(const arrow::FieldVector& fields, std::string_view name);

// Removes an identifier in double quotes from the front of `text`, if one is there.
std::optional<std::string> TakeQuotedName(std::string_view& text);

}  // namespace headrace
