// Turns the rows of a load into those of a version, which have the table's ChangeColumns. A publish cannot
// fail for its data, so whatever could be wrong with a row is found here, before the commit.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lake/ingest/row_checks.h"
#include "lake/ingest/write_plan.h"
#include "lake/sort/gather.h"
#include "lake/sort/keys.h"

namespace headrace::lake {

// One of the piece's ChangeColumns. For the delete flag, it also refuses an unknown operation, a key that is
// too long, and an upsert that gives NULL for a NOT NULL column.
absl::StatusOr<ArrayPtr> ChangeColumn(const WritePlan& plan, const Piece& piece, int column);

// Whether an upsert of the piece keeps a NOT NULL column that has no default. Only its publish can tell if
// that is possible, so the load must be published as it commits.
absl::StatusOr<bool> NeedsStoredRows(const WritePlan& plan, const Piece& piece);

// Unset if the rows are too large to pack, and so must go to Parquet files.
absl::StatusOr<std::optional<std::vector<BatchPtr>>> ConvertChanges(const WritePlan& plan,
                                                                    const RowChecks& checks,
                                                                    const Batch& batch);

// Adds `count` of the rows, from `first`, to `slices`.
void SliceChanges(std::span<const BatchPtr> batches, int64_t first, int64_t count,
                  std::vector<BatchPtr>& slices);

// The keys of the piece. Refuses one that is too long.
absl::StatusOr<Keys> CheckedKeys(const WritePlan& plan, const Piece& piece);

}  // namespace headrace::lake
