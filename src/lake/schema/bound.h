// Statistics as values that can be compared.
#pragma once

#include <optional>
#include <string>

#include <arrow/type_fwd.h>

#include "expr/ranges.h"

namespace headrace::lake {

using Bound = expr::Bound;

// From the catalog's text. Unset for NaN, and for what cannot be read.
std::optional<Bound> ParseBound(const arrow::DataType& type, const std::string& text);

}  // namespace headrace::lake
