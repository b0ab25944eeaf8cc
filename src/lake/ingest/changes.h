// Turns the rows of a load into those of a version, which have the table's ChangeColumns. A publish cannot
// fail for its data, so whatever could be wrong with a row is found here, before the commit.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lake/ingest/write_plan.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

// The field to which a load's operation column is cast, so that DeleteFlags can read it.
std::shared_ptr<arrow::Field> OperationField(const arrow::Schema& source);

// The piece's DeleteFlagColumn. Refuses an unknown operation, a key that is too long, and an upsert with NULL
// in a NOT NULL column.
absl::StatusOr<ArrayPtr> DeleteFlags(const WritePlan& plan, const Piece& piece);

// Unset if the rows are too large to pack, and so must go to Parquet files.
absl::StatusOr<std::optional<std::vector<BatchPtr>>> ConvertChanges(const WritePlan& plan,
                                                                    const Batch& batch);

// Adds `count` of the rows, from `first`, to `slices`.
void SliceChanges(std::span<const BatchPtr> batches, int64_t first, int64_t count,
                  std::vector<BatchPtr>& slices);

}  // namespace headrace::lake
