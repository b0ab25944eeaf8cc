// Noticing rows that other programs insert into a table with a primary key. An update counts as an insert.
//
// The catalog keeps for each such table the last snapshot that has been checked, and whether any was found.
// Each of our own snapshots that adds rows or files moves that mark past itself. So any insert that a later
// snapshot notes is another program's.
#pragma once

#include <cstdint>
#include <optional>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// For the body of a Write, before it changes the table. Checks one table, or all, up to the newest snapshot.
absl::Status NoticeForeignRows(Connection& db, std::optional<int64_t> table_id);

// For the same transaction, once it has stored its own snapshot.
absl::Status NoteOwnSnapshot(Connection& db, int64_t table_id, int64_t snapshot);

// Whether foreign rows have been noticed since the last call to ForgetForeignRows.
absl::StatusOr<bool> HasForeignRows(Connection& db, int64_t table_id);
// `snapshot` is the first in which the keys are known to be unique again.
absl::Status ForgetForeignRows(Connection& db, int64_t table_id, int64_t snapshot);

// For a restore of the table to `snapshot`: notes foreign rows if it may have had some then.
absl::Status RecallForeignRows(Connection& db, int64_t table_id, int64_t snapshot);

}  // namespace headrace::lake
