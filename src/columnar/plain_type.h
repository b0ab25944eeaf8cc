// The type that a SQL database would keep an Arrow column in.
#pragma once

#include <absl/status/statusor.h>

#include "types/logical_type.h"

namespace headrace {

// LogicalType::For at every depth, as an Arrow type. So it has no dictionaries, views or large offsets, and a
// Conversion can make it. The error is a RefusedError.
absl::StatusOr<TypePtr> PlainType(const TypePtr& type);

}  // namespace headrace
