#include "lake/catalog/deleted_keys.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::lake {

absl::Status FindDeletedKeys(Connection& db, int64_t table_id, std::span<const std::string_view> keys,
                             absl::FunctionRef<void(size_t, std::string_view)> found) {
  HEADRACE_ASSIGN_OR_RETURN(
      const bool any, db.Any("SELECT 1 FROM headrace_deleted_key WHERE table_id = ? LIMIT 1", {table_id}));
  // Two sizes of statement, filled up with repeats, so that the database prepares only two.
  const size_t step = keys.size() <= 16 ? 16 : 256;
  std::string sql =
      "SELECT key_bytes, sequence_bytes FROM headrace_deleted_key "
      "WHERE table_id = ? AND expires_at + 0 > ? AND key_bytes IN (?";
  for (size_t i = 1; i < step; ++i) sql += ", ?";
  sql += ")";
  for (size_t first = 0; any && first < keys.size(); first += step) {
    std::vector<Cell> cells = {Cell::Integer(table_id), Cell::Integer(absl::ToUnixMicros(WallNow()))};
    for (size_t i = first; i < first + step; ++i)
      cells.push_back(Cell::Blob(keys[std::min(i, keys.size() - 1)]));
    HEADRACE_RETURN_IF_ERROR(db.Each(sql, cells, [&](Cells row) {
      found(std::ranges::lower_bound(keys, row[0].bytes) - keys.begin(), row[1].bytes);
      return true;
    }));
  }
  return absl::OkStatus();
}

absl::Status StoreDeletedKey(Connection& db, int64_t table_id, std::string_view key,
                             std::string_view sequence, int64_t snapshot, absl::Time expires) {
  const Cell row[] = {Cell::Integer(table_id), Cell::Blob(key), Cell::Blob(sequence),
                      Cell::Integer(absl::ToUnixMicros(expires)), Cell::Integer(snapshot)};
  return db.Execute(
      "INSERT INTO headrace_deleted_key VALUES (?, ?, ?, ?, ?) ON CONFLICT (table_id, key_bytes) DO UPDATE "
      "SET "
      "sequence_bytes = excluded.sequence_bytes, expires_at = excluded.expires_at, snapshot_id = "
      "excluded.snapshot_id",
      row);
}

absl::Status ForgetDeletedKeys(Connection& db, int64_t table_id, int64_t after_snapshot) {
  return db.Run("DELETE FROM headrace_deleted_key WHERE table_id = ? AND snapshot_id > ?",
                {table_id, after_snapshot});
}

absl::StatusOr<bool> ExpireDeletedKeys(Connection& db) {
  // A limit for each transaction, because all other commits wait for it.
  constexpr int64_t kKeysAtOnce = 10'000;
  HEADRACE_RETURN_IF_ERROR(
      db.Run("DELETE FROM headrace_deleted_key WHERE (table_id, key_bytes) IN (SELECT table_id, "
             "key_bytes FROM headrace_deleted_key WHERE expires_at <= ? LIMIT ?)",
             {absl::ToUnixMicros(WallNow()), kKeysAtOnce}));
  return db.changes() == kKeysAtOnce;
}

}  // namespace headrace::lake
