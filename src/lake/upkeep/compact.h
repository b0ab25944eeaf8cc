// Compacting a table: its jobs are chosen by policy.h, and done by compaction_job.h.
#pragma once

#include "lake/catalog/obstruction.h"
#include "lake/keys/open_lake.h"
#include "lake/upkeep/policy.h"

namespace headrace::lake {

// Adds what it does to `result`. With Effort::kTiered it does at most one job for each tablet, so that no
// tablet waits long for the others.
absl::Status CompactTable(OpenLake& store, const TableName& name, Effort effort,
                          const RewriteOptions& options, RewriteResult& result,
                          const Timeouts& timeouts = {});

// Unimplemented if the table has a sort order or a layout that we cannot write.
absl::Status CheckCompactable(Connection& db, const Table& table, int64_t snapshot);

}  // namespace headrace::lake
