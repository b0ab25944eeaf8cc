// Statistics as values that can be compared.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include <absl/numeric/int128.h>
#include <arrow/type_fwd.h>

namespace headrace::lake {

// Dates and times count in nanoseconds, and decimals in their last digit.
using Bound = std::variant<absl::int128, double, std::string>;

// From the catalog's text. Unset for NaN, and for what cannot be read.
std::optional<Bound> ParseBound(const arrow::DataType& type, const std::string& text);

}  // namespace headrace::lake
