#include "lake/catalog/purges.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/obstruction.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

// VACUUM numbers the rows of a table anew unless it has an index, and DuckDB reads a table by ranges of those
// numbers, in several transactions. So each such table gets an index of no rows.
absl::Status PinRowNumbers(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows tables,
      db.Query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'ducklake%' "
               "AND name NOT IN (SELECT tbl_name FROM sqlite_schema WHERE type = 'index')"));
  for (const Row& table : tables) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run(absl::StrCat("CREATE INDEX IF NOT EXISTS ", SqlIdentifier("headrace_pin_" + table[0].text()),
                            " ON ", SqlIdentifier(table[0].text()), " (0 + 0) WHERE 0")));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StorePurge(Connection& db, int64_t table_id, int64_t snapshot) {
  return db.Run(
      "INSERT INTO headrace_purge VALUES (?1, ?2, NULL) "
      "ON CONFLICT (table_id) DO UPDATE SET snapshot_id = ?2, expired_at = NULL",
      {table_id, snapshot});
}

absl::StatusOr<std::vector<Purge>> ListPurges(Connection& db) {
  return db.List("SELECT table_id, snapshot_id, expired_at FROM headrace_purge", {}, [](const Row& row) {
    Purge purge = {row[0].integer(), row[1].integer()};
    if (!row[2].is_null()) purge.expired = absl::FromUnixMicros(row[2].integer());
    return purge;
  });
}

absl::Status NotePurgeExpired(Connection& db, const Purge& purge, absl::Time time) {
  return db.Run("UPDATE headrace_purge SET expired_at = ? WHERE table_id = ? AND snapshot_id = ?",
                {absl::ToUnixMicros(time), purge.table_id, purge.snapshot});
}

absl::Status ForgetPurge(Connection& db, const Purge& purge) {
  return db.Run("DELETE FROM headrace_purge WHERE table_id = ? AND snapshot_id = ?",
                {purge.table_id, purge.snapshot});
}

absl::Status ScrubSqlite(Connection& db) {
  HEADRACE_RETURN_IF_ERROR(PinRowNumbers(db));
  HEADRACE_RETURN_IF_ERROR(db.Run("VACUUM"));
  // Every commit waits while the checkpoint waits for a reader.
  HEADRACE_RETURN_IF_ERROR(db.Run("PRAGMA busy_timeout = 2000"));
  HEADRACE_ASSIGN_OR_RETURN(const int64_t is_busy, db.Number("PRAGMA wal_checkpoint(TRUNCATE)"));
  return is_busy == 0 ? absl::OkStatus()
                      : Obstructed("a transaction that is open keeps old pages of the catalog");
}

}  // namespace headrace::lake
