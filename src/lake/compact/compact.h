// Rewriting a table's files.
//
// Files without deletes, and no older than the table's columns, are *merged*: the new files say which
// snapshot added each row and take the old ones' place in all of history, so those can go. Any others are
// *rewritten*: the new files hold the live rows from now on, and the old ones stay for earlier snapshots
// until those expire. A tablet's files are always rewritten, since deletes may reach them meanwhile.
#pragma once

#include "lake/compact/policy.h"
#include "lake/store.h"

namespace headrace::lake {

// Adds what it does to `result`. With Effort::kTiered it does one job at most for each tablet, so that none
// waits long for its turn.
absl::Status CompactTable(Store& store, const TableName& name, Effort effort, const RewriteOptions& options,
                          RewriteResult& result);

// Unimplemented if the table has a sort order or a layout that we cannot write.
absl::Status CheckCompactable(Connection& db, const Table& table, int64_t snapshot);

}  // namespace headrace::lake
