// The deleted rows of the files that a compaction merges.
//
// Earlier snapshots still need them, and later ones should not read them. So they go to files of their own,
// which end just after their last delete and go when that snapshot expires. Each row keeps the snapshots that
// added and deleted it, and so a reader of the table's changes sees nothing of the compaction.
#pragma once

#include <vector>

#include "lake/compact/sorted_files.h"
#include "lake/read/delete_history.h"

namespace headrace::lake {

class HistoryFiles {
 public:
  // Call it with each file that is merged. `deletes` is empty if no retained snapshot needs any of its rows.
  void Add(const ListedFile& file, const DeleteHistory& deletes);

  // `like` has the columns of the files' rows, without DuckLake's own, and the options.
  absl::Status Write(SortedWrite like, const Table& table, int64_t snapshot, Staging& staging);

  // Adds the data and delete files to `files`.
  void ListStaged(std::vector<DataFile>& files) const;

  absl::Status Store(Connection& db, NewSnapshot& snapshot, const Table& table) const;

 private:
  std::vector<const ListedFile*> sources_;
  std::map<int64_t, Positions> positions_;  // By the id of their file.
  DeleteHistory deletes_;                   // By the place of each row among all of them.
  std::vector<DataFile> files_;
  std::vector<DeleteFile> delete_files_;  // One for each of those.
};

}  // namespace headrace::lake
