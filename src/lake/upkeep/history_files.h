// The deleted rows of the files that a compaction merges.
//
// Earlier snapshots still need them, and later ones should not read them. So they go to files of their own,
// which end just after their last delete and go when that snapshot expires. Each row keeps the snapshots that
// added and deleted it, and so a reader of the table's changes sees nothing of the compaction.
//
// The old files are read only once. As their rows pass on the way to the merge, the deleted ones are set
// aside, and Write stores them afterwards.
#pragma once

#include <vector>

#include "base/mutex.h"
#include "lake/edit/lake_edit.h"
#include "lake/files/row_buffer.h"
#include "lake/files/sorted_files.h"
#include "lake/read/delete_history.h"

namespace headrace::lake {

// It is used in two phases. First the sources from TakeDeletedRows are read, perhaps on several threads,
// which take `mutex_` to set rows aside. Once all have ended, one thread calls Write, which takes no lock.
class HistoryFiles {
 public:
  // Keeps the rows that were deleted after `oldest_snapshot`. Past `memory_bytes`, they wait on disk.
  HistoryFiles(Staging& staging, int64_t oldest_snapshot, int64_t memory_bytes);

  // `all` gives every row of one file, with the row id and the snapshot as its last columns. The result gives
  // the live ones. The results for different files may be read on different threads.
  BatchSource TakeDeletedRows(BatchSource all, DeleteHistory deletes);

  // Writes the rows that were set aside. `like` has the columns of their batches, and the options.
  absl::Status Write(SortedWrite like, const Table& table);

  // The files that Write has made.
  const std::vector<AddedRun>& runs() const { return runs_; }

 private:
  struct FileCursor;

  // Returns the live ones of a file's next rows.
  absl::StatusOr<BatchPtr> Split(const BatchPtr& rows, FileCursor& cursor);

  Staging& staging_;
  const int64_t oldest_snapshot_;
  SharedSpill spill_;
  Mutex mutex_;  // Guards the next two while the files are being read.
  RowBuffer rows_;
  DeleteHistory deletes_;  // By the place of each row in `rows_`.
  std::vector<AddedRun> runs_;
};

}  // namespace headrace::lake
