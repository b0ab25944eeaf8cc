// Putting files into the form that DuckDB expects. No step changes a row of any snapshot. Each is one
// transaction, so what a crash leaves undone is simply found again.
#pragma once

#include "lake/upkeep/maintenance.h"

namespace headrace::lake {

// Gives each file from FindScatteredDeletes one delete file, in which every row keeps its earliest delete.
absl::Status GatherDeletes(const Maintenance& maintenance, const TableName& name);

// Flushes the table if it has inlined rows for which InlineRows::MisleadDuckDb is true. Only format version
// 1, other programs and a change of the partitioning leave such rows.
absl::Status FlushMisplacedRows(const Maintenance& maintenance, const TableName& name);

// Finishes the migration from format version 1, if that is still to do: takes those two steps for every
// table, and moves the files of each tablet to its folder.
absl::Status UpgradeFiles(const Maintenance& maintenance);

// Implements Lake::BeginWriting: checks that the catalog owns the files and, on the first call, tries
// UpgradeFiles.
absl::Status BeginWriting(OpenLake& store);

}  // namespace headrace::lake
