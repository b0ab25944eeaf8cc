// Reading a schema of the Arrow C Data Interface.
#pragma once

#include <absl/status/statusor.h>

#include "encoder/field.h"

struct ArrowSchema;

namespace headrace::encoder {

// Gives a struct, whose children are the columns. The error is a RefusedError that names the column.
absl::StatusOr<Field> ReadSchema(const ArrowSchema& schema);

}  // namespace headrace::encoder
