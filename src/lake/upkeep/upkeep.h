// The jobs that keep a lake in good order, each in the file of its name. For flushes see flush.h, and for
// repairs repair.h.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "lake/catalog/obstruction.h"
#include "lake/keys/open_lake.h"
#include "lake/upkeep/policy.h"

namespace headrace::lake {

// Adds what it does to `result`. With Effort::kTiered it does at most one job for each partition, so that
// none waits long for the others.
absl::Status CompactTable(OpenLake& store, const TableName& name, Effort effort,
                          const RewriteOptions& options, RewriteResult& result,
                          const Timeouts& timeouts = {});

// Unimplemented if the table has a sort order or a layout that we cannot write.
absl::Status CheckCompactable(Connection& db, const Table& table, int64_t snapshot);

// Implements Lake::Expire, in short transactions. After `stop` it leaves the rest for the next call.
absl::StatusOr<ExpireResult> ExpireLake(Store& store, const ExpireOptions& given, const std::stop_token& stop,
                                        const Timeouts& timeouts = {});

// Implements Lake::Check. Returns a message for each fault.
absl::StatusOr<std::vector<std::string>> CheckLakeFiles(Store& store, const CheckOptions& options);

// Implements Lake::Delete.
absl::StatusOr<uint64_t> DeleteRows(OpenLake& store, const TableName& name, const std::string& condition,
                                    const RewriteOptions& options);

// Implements Lake::RestoreTable.
absl::StatusOr<int64_t> RestoreTable(OpenLake& store, const TableName& name, int64_t snapshot);

// Implements Lake::Reindex.
absl::StatusOr<ReindexResult> ReindexTable(OpenLake& store, const TableName& name,
                                           const ReindexOptions& options);

// Implements Lake::RunUpkeep. Flushes run on the caller's thread, and compaction and expiry on another, so
// that a long compaction does not let inlined rows pile up.
void RunSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop);
// Does what RunSchedule would do now, on the caller's thread, and returns.
void FinishSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop);

}  // namespace headrace::lake
