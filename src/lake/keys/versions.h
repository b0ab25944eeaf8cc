// The rows of a version, between its commit and its publish. They have the table's ChangeColumns.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lake/catalog/keys.h"
#include "lake/files/staging.h"
#include "lake/read/file_rows.h"
#include "lake/store.h"

namespace headrace::lake {

// The most that a version may weigh (see Piece::weight) to be packed, since packed rows are held in memory
// whole.
inline constexpr int64_t kMaxPackedWeight = int64_t{8} << 20;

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
