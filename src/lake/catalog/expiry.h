// The catalog's part in expiry. Commits wait for each of these calls, so each does a bounded amount of work,
// and returns whether there may be more.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// Removes snapshots from the oldest on, each only if the next one was there at `cutoff`. Sets `removed`.
absl::StatusOr<bool> RemoveOldSnapshots(Connection& db, absl::Time cutoff, int64_t& removed);

// Removes the rows of ducklake_snapshot_changes whose snapshots expired at least `grace` ago. Until then, a
// DuckDB transaction that began earlier may need them, to see that its snapshot's id is taken and to find its
// conflicts.
absl::StatusOr<bool> RemoveOldNotes(Connection& db, absl::Duration grace);

// Removes the files, inlined rows and tables that no snapshot has any more, and schedules the files for
// deletion. For a transaction that is still at an expired snapshot, this restates history, so it may be
// Obstructed. Old columns and schema versions stay, because inlined rows are read by them.
absl::StatusOr<bool> ForgetWhatHasEnded(Connection& db);

struct ScheduledFile {
  int64_t id = 0;
  std::string path;  // Relative to the data path.
  absl::Time since;
};

// The files that are scheduled for deletion, apart from those that lie outside the lake.
absl::StatusOr<std::vector<ScheduledFile>> ListScheduledFiles(Connection& db);
absl::Status Unschedule(Connection& db, const ScheduledFile& file);

}  // namespace headrace::lake
