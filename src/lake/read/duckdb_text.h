// Reading values that DuckDB has spelled as text.
#pragma once

#include "columnar/exact_cast.h"

namespace headrace::lake {

// `texts` is a string or binary array. Beyond CastExactly, this reads lists, structs and maps, intervals,
// escaped blobs, the infinities, and years outside 1 to 9999.
absl::StatusOr<ArrayPtr> ParseDuckDbText(const ArrayPtr& texts, const TypePtr& type);

}  // namespace headrace::lake
