// How a table's columns grow to hold a load that may add to them.
#pragma once

#include <cstdint>

#include "lake/schema/column.h"

namespace headrace::lake {

// `columns`, with the load's columns that they lack, and the fields that their structs lack at any depth. The
// new ones are numbered after `last_id`. One that has no type yet, which is Arrow's null type, is left out:
// whichever type it were given, a later value might not fit.
absl::StatusOr<Columns> Grown(Columns columns, const arrow::Schema& load, int64_t last_id);

// Whether `now` is `before` with nothing changed, though perhaps with more fields.
bool HasOnlyGrown(const Column& before, const Column& now);

}  // namespace headrace::lake
