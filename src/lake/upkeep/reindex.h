// Letting a table with a primary key go on after another program has written to it.
#pragma once

#include "lake/keys/open_lake.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// Implements Lake::Reindex.
absl::StatusOr<ReindexResult> ReindexTable(OpenLake& store, const TableName& name,
                                           const ReindexOptions& options);

}  // namespace headrace::lake
