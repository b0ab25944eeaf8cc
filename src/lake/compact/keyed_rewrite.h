// What the compaction of a tablet adds to that of a plain table: indexes for its new files, and carrying over
// the deletes that were published while it ran. Rows are matched by their ids, so the positions are those of
// the files as they were really written.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "lake/compact/rewrite_commit.h"
#include "lake/read/delete_history.h"
#include "lake/read/table_state.h"

namespace headrace::lake {

// The same file in a later list. Overtaken if it has ended.
absl::StatusOr<const ListedFile*> FindAgain(const std::vector<ListedFile>& live, const ListedFile& file);

struct TabletRewrite {
  const Maintenance& maintenance;
  const TableState& state;
  const std::vector<const ListedFile*>& old;
  // What each of those had lost at the state's snapshot, by id. Those delete files may be gone by now.
  std::map<int64_t, Positions> deleted;
  const std::vector<DataFile>& written;  // The files with the live rows.
  std::vector<DataFile> staged;          // Those, and any others that `replace` lists.
  bool merges = false;                   // As in compaction_job.h.
  // Swaps the new files for the old ones in the catalog, and returns the id of the first of `written`.
  std::function<absl::StatusOr<int64_t>(Connection&, NewSnapshot&)> replace;
};

absl::Status CommitTabletRewrite(TabletRewrite rewrite, Staging& staging);

}  // namespace headrace::lake
