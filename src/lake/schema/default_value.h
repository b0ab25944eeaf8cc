// A column's constant default, which the catalog holds as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lake/schema/column.h"

namespace headrace::lake {

// What to store for a default that a user has spelled as `text`, which is read as it would be in a file.
// Refuses one that is not of the column's type, or that DuckLake cannot hold.
absl::StatusOr<std::string> StoredDefault(const Column& column, const std::string& text);

// The value as text, if `sql` is a constant that the column can take. That is how DuckDB stores TRUE,
// DATE '2026-01-31', 5::BIGINT and INTERVAL 1 DAY.
std::optional<std::string> ConstantDefault(const Column& column, std::string_view sql);

}  // namespace headrace::lake
