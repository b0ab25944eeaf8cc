#include "lake/catalog/deleted_keys.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::lake {
namespace {

// Its parameters are the snapshot that ends them, and the table.
constexpr char kSetAside[] =
    "INSERT INTO headrace_ended_deleted_key SELECT table_id, CAST(? AS BIGINT), key_bytes, sequence_bytes, "
    "expires_at, snapshot_id FROM headrace_deleted_key WHERE table_id = ?";

// Has `run` run a statement for some of the keys at a time, by adding a condition on them to its end.
absl::Status ForSomeKeys(std::string sql, const std::vector<Cell>& parameters, EncodedValues keys,
                         absl::FunctionRef<absl::Status(const std::string&, Cells)> run) {
  // Two sizes of statement, filled up with repeats, so that the database prepares only two.
  const size_t step = keys.size() <= 16 ? 16 : 256;
  sql += " AND key_bytes IN (?";
  for (size_t i = 1; i < step; ++i) sql += ", ?";
  sql += ")";
  for (size_t first = 0; first < keys.size(); first += step) {
    std::vector<Cell> cells = parameters;
    for (size_t i = first; i < first + step; ++i)
      cells.push_back(Cell::Blob(keys[std::min(i, keys.size() - 1)]));
    HEADRACE_RETURN_IF_ERROR(run(sql, cells));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FindDeletedKeys(Connection& db, int64_t table_id, EncodedValues keys,
                             absl::FunctionRef<void(size_t, std::string_view)> found) {
  HEADRACE_ASSIGN_OR_RETURN(
      const bool any, db.Any("SELECT 1 FROM headrace_deleted_key WHERE table_id = ? LIMIT 1", {table_id}));
  if (!any) return absl::OkStatus();
  const auto on_row = [&](Cells row) {
    found(std::ranges::lower_bound(keys, row[0].bytes) - keys.begin(), row[1].bytes);
    return true;
  };
  return ForSomeKeys(
      "SELECT key_bytes, sequence_bytes FROM headrace_deleted_key WHERE table_id = ? AND expires_at + 0 > ?",
      {Cell::Integer(table_id), Cell::Integer(absl::ToUnixMicros(WallNow()))}, keys,
      [&](const std::string& sql, Cells cells) { return db.Each(sql, cells, on_row); });
}

absl::Status StoreDeletedKeys(Connection& db, int64_t table_id, EncodedValues keys, EncodedValues sequences,
                              int64_t snapshot, absl::Time expires) {
  HEADRACE_RETURN_IF_ERROR(
      ForSomeKeys(kSetAside, {Cell::Integer(snapshot), Cell::Integer(table_id)}, keys,
                  [&](const std::string& sql, Cells cells) { return db.Execute(sql, cells); }));
  for (size_t i = 0; i < keys.size(); ++i) {
    const Cell row[] = {Cell::Integer(table_id), Cell::Blob(keys[i]), Cell::Blob(sequences[i]),
                        Cell::Integer(absl::ToUnixMicros(expires)), Cell::Integer(snapshot)};
    HEADRACE_RETURN_IF_ERROR(db.Execute(
        "INSERT INTO headrace_deleted_key VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (table_id, key_bytes) DO UPDATE SET sequence_bytes = excluded.sequence_bytes, "
        "expires_at = excluded.expires_at, snapshot_id = excluded.snapshot_id",
        row));
  }
  return absl::OkStatus();
}

absl::Status EndDeletedKeys(Connection& db, int64_t table_id, int64_t snapshot, int64_t after) {
  HEADRACE_RETURN_IF_ERROR(
      db.Run(absl::StrCat(kSetAside, " AND snapshot_id > ?"), {snapshot, table_id, after}));
  return db.Run("DELETE FROM headrace_deleted_key WHERE table_id = ? AND snapshot_id > ?", {table_id, after});
}

absl::Status RestoreDeletedKeys(Connection& db, int64_t table_id, int64_t restored, int64_t snapshot) {
  HEADRACE_RETURN_IF_ERROR(EndDeletedKeys(db, table_id, snapshot, restored));
  return db.Run(
      "INSERT INTO headrace_deleted_key SELECT table_id, key_bytes, sequence_bytes, expires_at, "
      "CAST(?1 AS BIGINT) FROM headrace_ended_deleted_key "
      "WHERE table_id = ?2 AND end_snapshot > ?3 AND begin_snapshot <= ?3",
      {snapshot, table_id, restored});
}

absl::Status ForgetDeletedKeys(Connection& db, int64_t table_id) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_ended_deleted_key WHERE table_id = ?", {table_id}));
  return db.Run("DELETE FROM headrace_deleted_key WHERE table_id = ?", {table_id});
}

absl::StatusOr<bool> ExpireDeletedKeys(Connection& db) {
  // A limit for each transaction, because all other commits wait for it.
  constexpr int64_t kKeysAtOnce = 10'000;
  HEADRACE_RETURN_IF_ERROR(
      db.Run("DELETE FROM headrace_deleted_key WHERE (table_id, key_bytes) IN (SELECT table_id, "
             "key_bytes FROM headrace_deleted_key WHERE expires_at <= ? LIMIT ?)",
             {absl::ToUnixMicros(WallNow()), kKeysAtOnce}));
  if (db.changes() == kKeysAtOnce) return true;
  HEADRACE_RETURN_IF_ERROR(
      db.Run("DELETE FROM headrace_ended_deleted_key WHERE (table_id, end_snapshot, key_bytes) IN "
             "(SELECT table_id, end_snapshot, key_bytes FROM headrace_ended_deleted_key "
             "WHERE table_id IN (SELECT table_id FROM headrace_key) "
             "AND end_snapshot <= (SELECT min(snapshot_id) FROM ducklake_snapshot) LIMIT ?)",
             {kKeysAtOnce}));
  return db.changes() == kKeysAtOnce;
}

}  // namespace headrace::lake
