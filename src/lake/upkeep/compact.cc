// Compacting a table: its jobs are chosen by policy.h, and done by compaction_job.h.

#include <algorithm>

#include "base/status.h"
#include "lake/read/parquet_file.h"
#include "lake/upkeep/compaction_job.h"
#include "lake/upkeep/repair.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

// Whether the job can be a merge rather than a rewrite; see compaction_job.h. A table without a key rewrites
// files that were written for earlier columns, so that it can become one sorted run. A table with a key keeps
// such files in jobs of their own, and always merges, so that its change feed stays free of compactions.
bool CanMerge(const TableState& state, const std::vector<size_t>& job) {
  return state.table.key || std::ranges::all_of(job, [&](size_t i) {
           return state.ColumnsSnapshotOf(state.files[i]) == state.column_changes.back();
         });
}

absl::Status RunJob(const Maintenance& maintenance, const TableState& state, const std::vector<size_t>& job,
                    const FileOptions& file_options, RewriteResult& result) {
  using enum CompactionJob::Kind;
  if (CanMerge(state, job)) {
    absl::Status status = maintenance.WaitForReaders();
    if (status.ok()) status = CompactionJob(maintenance, state, job, kMerge).Run(file_options, result);
    if (!maintenance.IsObstructedByReaders(status)) return status;
  }
  return CompactionJob(maintenance, state, job, kRewrite).Run(file_options, result);
}

// If the table has files of an earlier partitioning, only moves their rows to its partitions, and sets
// `has_moved`. The files that those rows join are then rewritten only once.
absl::Status RunJobs(const Maintenance& maintenance, const TableName& name, Effort effort,
                     RewriteResult& result, bool& has_moved) {
  TableState state;
  HEADRACE_RETURN_IF_ERROR(maintenance.store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state, TableState::Read(db, name, std::nullopt));
    return CheckCompactable(db, state.table, state.snapshot);
  }));
  const auto is_partitioned = [&](const ListedFile& file) { return state.IsPartitioned(file); };
  has_moved = !std::ranges::all_of(state.files, is_partitioned);
  if (has_moved) std::erase_if(state.files, is_partitioned);
  state.Locate(maintenance.store);
  for (ListedFile& file : state.files) HEADRACE_RETURN_IF_ERROR(ProbeLayout(file));
  HEADRACE_ASSIGN_OR_RETURN(FileOptions file_options, FileOptions::From(state.table.options));
  if (maintenance.options.purge) file_options.rewrite_delete_threshold = 0;
  for (const TableState& partition : state.Partitions()) {
    for (const std::vector<size_t>& job : PlanCompaction(partition, file_options, effort)) {
      HEADRACE_RETURN_IF_ERROR(RunJob(maintenance, partition, job, file_options, result));
      if (effort == Effort::kTiered) break;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCompactable(Connection& db, const Table& table, int64_t snapshot) {
  HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
  HEADRACE_RETURN_IF_ERROR(CheckReadable(db, table, snapshot));
  return ResolveSort(table.sort, table.columns).status();
}

absl::Status CompactTable(OpenLake& store, const TableName& name, Effort effort,
                          const RewriteOptions& options, RewriteResult& result, const Timeouts& timeouts) {
  const Maintenance maintenance = {store, options, timeouts};
  return RetryOnConflict([&]() -> absl::Status {
    // Go on if readers or publishes keep the deletes from being gathered. The compaction is still of use.
    const absl::Status gathered = GatherDeletes(maintenance, name);
    if (!maintenance.IsObstructedByReaders(gathered) && !IsConflict(gathered))
      HEADRACE_RETURN_IF_ERROR(gathered);
    bool has_moved = false;
    HEADRACE_RETURN_IF_ERROR(RunJobs(maintenance, name, effort, result, has_moved));
    return has_moved ? RunJobs(maintenance, name, effort, result, has_moved) : absl::OkStatus();
  });
}

}  // namespace headrace::lake
