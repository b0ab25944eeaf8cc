// Erasing deleted rows for good.
//
// A *purge* rewrites the files that have such rows, and leaves a mark in the catalog. Once the snapshots
// before it have expired, the table's bounds are narrowed, since one may be an erased value. Once the files
// of those snapshots are deleted too, a SQLite catalog is written anew, and the mark goes.
#pragma once

#include "lake/keys/open_lake.h"

namespace headrace::lake {

// Call it after the table has been flushed and compacted with RewriteOptions::purge.
absl::Status MarkPurged(Store& store, const TableName& name);

// Call it after snapshots have expired, and all that had ended with them has been forgotten.
absl::Status NarrowPurgedTables(Store& store);

// Call it after the files that were scheduled by `cutoff` have been deleted. May be Obstructed.
absl::Status FinishPurges(Store& store, absl::Time cutoff);

}  // namespace headrace::lake
