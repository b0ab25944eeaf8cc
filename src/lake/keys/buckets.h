// Which tablet a row belongs to: the bucket of its first key column.
#pragma once

#include <cstdint>
#include <vector>

#include "lake/schema/primary_key.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

// The rows of each tablet in their order, or null where it has none. `columns` are the batch's.
absl::StatusOr<std::vector<BatchPtr>> SplitByTablet(const PrimaryKey& key, const Columns& columns,
                                                    const BatchPtr& rows);

}  // namespace headrace::lake
