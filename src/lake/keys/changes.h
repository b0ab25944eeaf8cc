// A load's rows on their way from its commit to its publish, with the table's ChangeColumns. Whatever could
// be wrong with a row is found here, before the commit.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lake/catalog/keys.h"
#include "lake/read/file_rows.h"
#include "lake/store.h"
#include "lake/write/staging.h"
#include "lake/write/write_plan.h"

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

// Sets the version's `packed` and `checksum`.
absl::Status PackChanges(std::span<const BatchPtr> batches, Version& version);

// Whether its packed rows are quicker to commit as a file than as a value in the catalog.
bool IsBetterStaged(const Store& store, const Version& version);
// Writes and syncs that file, and returns its name.
absl::StatusOr<std::string> StagePacked(const Version& version, Staging& staging);
// The rows of a version that is_packed, wherever they are. Errors name the file, if there is one.
absl::StatusOr<std::vector<BatchPtr>> ReadPacked(const Store& store, const Version& version);

// The rows of the versions in order. The plan's last column is RowIdColumn, which counts them.
BatchSource ReadChanges(const Store& store, const std::shared_ptr<const ReadPlan>& plan,
                        std::span<const Version> versions);

}  // namespace headrace::lake
