// The type that a SQL database would keep an Arrow column in.
#pragma once

#include <absl/status/statusor.h>

#include "types/logical_type.h"

namespace headrace {

// A type that SqlTypeName has a name for and that a Conversion can target: without dictionaries, views or
// large offsets, at any depth. The error is a RefusedError.
absl::StatusOr<TypePtr> PlainType(const TypePtr& type);

}  // namespace headrace
