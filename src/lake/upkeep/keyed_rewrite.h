// What the compaction of a tablet adds to that of a plain table: indexes for its new files, and carrying over
// the deletes that were published while it ran. Rows are matched by their ids, so the positions are those of
// the files as they were really written.
#pragma once

#include <map>
#include <vector>

#include "lake/read/delete_history.h"
#include "lake/read/table_state.h"
#include "lake/upkeep/maintenance.h"

namespace headrace::lake {

// The same file in a later list. A conflict if it has ended.
absl::StatusOr<const ListedFile*> FindAgain(const std::vector<ListedFile>& live, const ListedFile& file);

struct TabletRewrite {
  const Maintenance& maintenance;
  const TableState& state;
  const std::vector<const ListedFile*>& old;
  // The deleted positions of each old file at the state's snapshot, by its id. They are passed in because the
  // delete files may be gone by now.
  std::map<int64_t, Positions> deleted;
  const std::vector<DataFile>& written;  // The files with the live rows.
  bool merges = false;                   // As in compaction_job.h.
  // Swaps the new files for the old ones. The last run that it adds has `written`.
  Maintenance::Filler swap_files;
};

absl::Status CommitTabletRewrite(TabletRewrite rewrite, Staging& staging);

}  // namespace headrace::lake
