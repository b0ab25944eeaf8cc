// The values that a lake's catalog holds as text: inlined rows, defaults, statistics and options.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/time/time.h>
#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"

namespace headrace {

// ParseStrings for a string or binary array that DuckDB may have written. It also reads lists, structs and
// maps, which DuckDB prints as [1, 2], {'a': 1} and {a=1}.
arrow::Result<ArrayPtr> ParseStoredText(const ArrayPtr& texts, const TypePtr& type);

// Appends the text that ParseStoredText and DuckDB read as this value, which is not NULL. Returns false if
// there is none: DuckDB refuses a map that has a key twice, and misreads a bracket in a string two levels
// down.
bool AppendStoredText(const arrow::Array& array, int64_t row, std::string& out);

// One date, time or timestamp, in the type's own unit. Unlike ParseStoredText, it makes no array.
std::optional<int64_t> ParseStoredTicks(std::string_view text, const arrow::DataType& type);

// The longest that an interval such as "1 week" or "36h" can last. Unset if the text is not an interval, or
// is a negative one.
std::optional<absl::Duration> ParseStoredDuration(std::string_view text);

}  // namespace headrace
