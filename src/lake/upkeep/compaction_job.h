// Replacing some of a table's files by new ones, in one of two ways.
//
// A *merge* takes the old files' place in all of history, so those can go. Its files say which snapshot added
// each row, and the deleted rows go to history files. It needs files that were written for the same columns,
// and it restates history; see obstruction.h.
//
// A *rewrite* holds the live rows from now on, and the old files stay for earlier snapshots until those
// expire. DuckDB's change feed shows it as an update of every row to the same values.
#pragma once

#include <span>
#include <vector>

#include "lake/read/file_rows.h"
#include "lake/read/table_state.h"
#include "lake/upkeep/history_files.h"
#include "lake/upkeep/maintenance.h"

namespace headrace::lake {

class CompactionJob {
 public:
  enum class Kind { kMerge, kRewrite };

  // `places` are indexes into `state.files`, all of one of its Partitions. Those files must have been
  // located, and have their layouts.
  CompactionJob(const Maintenance& maintenance, const TableState& state, std::span<const size_t> places,
                Kind kind);

  // Call it once. Adds what it does to `result`.
  absl::Status Run(const FileOptions& file_options, RewriteResult& result);

 private:
  absl::Status WriteAndCommit(const FileOptions& file_options, RewriteResult& result);
  absl::StatusOr<SortedFiles> WriteRows(SortedWrite write, int64_t oldest_snapshot);
  // The live rows of the files. Fills `deleted_`.
  absl::StatusOr<std::vector<SortInput>> OpenInputs(const std::shared_ptr<const ReadPlan>& plan);
  absl::Status Commit(const std::vector<DataFile>& written);
  // Fills the edit that swaps the files. The last run that it adds has the `written` files.
  absl::Status FillEdit(Connection& db, int64_t snapshot, const std::vector<DataFile>& written,
                        TableEdit& edit) const;
  // Returns a conflict if one of the job's files, or a delete file of theirs, has been replaced. That
  // explains a missing file without any loss of data.
  absl::Status CheckStillListed() const;

  const Maintenance& maintenance_;
  const TableState& state_;
  const bool merges_;
  std::vector<const ListedFile*> files_;
  std::vector<int64_t> ids_;  // Of those.
  Staging staging_;
  std::map<int64_t, Positions> deleted_;  // By the id of their file.
  std::optional<HistoryFiles> history_;
  int64_t first_snapshot_ = INT64_MAX;
  int64_t last_snapshot_ = 0;
  int64_t first_row_id_ = INT64_MAX;
  int64_t last_row_id_ = 0;
};

}  // namespace headrace::lake
