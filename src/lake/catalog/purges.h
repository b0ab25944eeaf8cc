// The catalog's part in erasing deleted rows for good; see upkeep/erase.h.
#pragma once

#include <optional>
#include <vector>

#include <absl/time/time.h>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// A table whose files have been rid of deleted rows, of which the catalog may still have traces.
struct Purge {
  int64_t table_id = 0;
  int64_t snapshot = 0;               // The first that has none of them.
  std::optional<absl::Time> expired;  // When the snapshots before that were found to be gone.
};

absl::Status StorePurge(Connection& db, int64_t table_id, int64_t snapshot);  // In place of the table's last.
absl::StatusOr<std::vector<Purge>> ListPurges(Connection& db);

// These do nothing if a later purge has taken its place.
absl::Status NotePurgeExpired(Connection& db, const Purge& purge, absl::Time time);
absl::Status ForgetPurge(Connection& db, const Purge& purge);

// Writes a SQLite catalog anew and empties its log, so that neither has the bytes of deleted rows. Call it
// outside a transaction. Obstructed while another connection is in the way for a few seconds.
absl::Status ScrubSqlite(Connection& db);

}  // namespace headrace::lake
