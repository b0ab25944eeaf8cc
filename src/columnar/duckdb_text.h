// Reading values that DuckDB has spelled as text.
#pragma once

#include <optional>
#include <string_view>

#include <absl/time/time.h>

#include "columnar/exact_cast.h"

namespace headrace {

// `texts` is a string or binary array. Beyond CastExactly, this reads lists, structs and maps, intervals,
// escaped blobs, the infinities, and years outside 1 to 9999.
absl::StatusOr<ArrayPtr> ParseDuckDbText(const ArrayPtr& texts, const TypePtr& type);

// One date, timestamp or time of day, in the type's ticks.
std::optional<int64_t> ParseDuckDbTicks(std::string_view text, const arrow::DataType& type);

// The longest that an interval such as "1 week" or "36h" can last. Unset if it is none, or negative.
std::optional<absl::Duration> ParseDuckDbDuration(std::string_view text);

}  // namespace headrace
