// The sequence values that deletes leave behind, so that an older row which comes later still loses. Keys and
// values are as Keys encodes them. One that a snapshot overwrites or ends is set aside for a restore.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lake/catalog/connection.h"

namespace headrace::lake {

using EncodedValues = std::span<const std::string_view>;

// `keys` must be sorted. Calls `found` with the index and the stored sequence value of each key that has one.
absl::Status FindDeletedKeys(Connection& db, int64_t table_id, EncodedValues keys,
                             absl::FunctionRef<void(size_t, std::string_view)> found);

absl::Status StoreDeletedKeys(Connection& db, int64_t table_id, EncodedValues keys, EncodedValues sequences,
                              int64_t snapshot, absl::Time expires);

// Has `snapshot` end those that were stored after the snapshot `after`, or all.
absl::Status EndDeletedKeys(Connection& db, int64_t table_id, int64_t snapshot, int64_t after = -1);

// Has `snapshot` make them as they were at `restored`.
absl::Status RestoreDeletedKeys(Connection& db, int64_t table_id, int64_t restored, int64_t snapshot);

// Removes them for good, with those that are set aside.
absl::Status ForgetDeletedKeys(Connection& db, int64_t table_id);

// Removes some of those that have expired, or that no snapshot has any more, in all tables. Returns whether
// there may be more.
absl::StatusOr<bool> ExpireDeletedKeys(Connection& db);

}  // namespace headrace::lake
