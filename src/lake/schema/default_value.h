// The defaults that DuckDB stores as SQL although they are constants.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lake/schema/column.h"

namespace headrace::lake {

// The value as text, if `sql` is a constant of the column's type. That is how DuckDB stores TRUE,
// DATE '2026-01-31', 5::BIGINT and INTERVAL 1 DAY.
std::optional<std::string> ConstantDefault(const Column& column, std::string_view sql);

}  // namespace headrace::lake
