// The sequence values that deletes leave behind, so that an older row which comes later still loses. Keys and
// values are as Keys encodes them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// `keys` must be sorted. Calls `found` with the index and the stored sequence value of each key that has one.
absl::Status FindDeletedKeys(Connection& db, int64_t table_id, std::span<const std::string_view> keys,
                             absl::FunctionRef<void(size_t, std::string_view)> found);

absl::Status StoreDeletedKey(Connection& db, int64_t table_id, std::string_view key,
                             std::string_view sequence, int64_t snapshot, absl::Time expires);

// Those that were stored after the snapshot, or all.
absl::Status ForgetDeletedKeys(Connection& db, int64_t table_id, int64_t after_snapshot = -1);

// Forgets some of those that have expired, in all tables. Returns whether there may be more.
absl::StatusOr<bool> ExpireDeletedKeys(Connection& db);

}  // namespace headrace::lake
