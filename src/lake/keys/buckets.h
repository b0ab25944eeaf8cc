// Which tablet a row belongs to: DuckLake's bucket(N) transform, with DuckDB's hash.
#pragma once

#include <cstdint>
#include <vector>

#include "lake/catalog/connection.h"
#include "lake/schema/primary_key.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

// The hash of each value. The array has the type of a key column. NULL hashes to zero.
std::vector<uint32_t> BucketHashes(const arrow::Array& values);

// The rows of each tablet in their order, or null where it has none. `columns` are the batch's.
absl::StatusOr<std::vector<BatchPtr>> SplitByTablet(const PrimaryKey& key, const Columns& columns,
                                                    const BatchPtr& rows);

// Whether DuckDB's flush would look for one of the rows in the wrong bucket, and so delete another row in its
// place. On PostgreSQL, inlined text is stored as bytes, and it hashes their escaped form.
bool DuckDbMisplacesInlined(const PrimaryKey& key, const Columns& columns, const arrow::RecordBatch& rows,
                            Dialect dialect);

}  // namespace headrace::lake
