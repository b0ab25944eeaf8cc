// Changing the types of columns in a way that readers cannot follow by themselves.
//
// Each live file is rewritten with the new types, and so are the live inlined rows. Rows keep their ids. One
// snapshot then changes the columns and swaps the rows, and the old files stay for earlier snapshots.
//
// The work holds no lock, and goes in rounds. Each rewrites the files that have come, or have lost rows,
// since the last. The transaction itself rewrites the little that is then left, so that small loads which
// keep coming cannot hold it off.
#pragma once

#include "headrace/lake.h"
#include "lake/keys/open_lake.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// Implements Lake::AlterTable for a change that has `retype_columns`.
absl::Status RetypeTable(OpenLake& store, const TableName& name, const TableChange& change,
                         const RewriteOptions& options);

}  // namespace headrace::lake
