// Bringing a catalog of format version 1 to version 2.
#pragma once

#include "lake/catalog/connection.h"

namespace headrace::lake {

// The part that changes only the catalog, and so is one transaction. It makes no snapshot. The files that
// version 1 left unsafe for DuckDB are repaired afterwards, one at a time; see upkeep/repair.h.
absl::Status MigrateFromVersion1(Connection& db);

// Whether that repair of the files is still to be finished.
absl::StatusOr<bool> HasFilesToUpgrade(Connection& db);
absl::Status NoteFilesUpgraded(Connection& db);

}  // namespace headrace::lake
