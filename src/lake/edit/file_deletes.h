// What one edit deletes from data files.
//
// Deletes are inlined, or make a new delete file, which holds the data file's earlier deletes too, each with
// its snapshot. That is written before the transaction, for the snapshot that the edit expects to get. If
// another commit takes that one first, the transaction writes the file again or inlines the deletes,
// whichever holds up other commits less.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lake/edit/lake_edit.h"
#include "lake/files/staging.h"
#include "lake/read/delete_history.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

class FileDeletes {
 public:
  // The deletes from one data file.
  struct Entry {
    // Whether the delete file was written for another snapshot than the one that the edit gets.
    bool is_stale(int64_t snapshot) const {
      return written && written->first_snapshot < written->last_snapshot &&
             written->last_snapshot != snapshot;
    }

    Positions positions;
    std::optional<ListedFile> earlier;  // The file, with all its deletes so far. Set only for a delete file.
    std::optional<DeleteFile> written;  // Unset if `positions` are to be inlined.
  };

  explicit FileDeletes(Staging& staging) : staging_(staging) {}

  // Each of these three takes the place of the last call for its file.
  void Inline(int64_t file_id, Positions positions);
  void File(ListedFile earlier, Positions positions);
  void Forget(int64_t file_id);

  // Writes the delete files that are still missing. `snapshot` is the one that the edit is likely to get.
  absl::Status Write(const FileOptions& options, int threads, int64_t snapshot);

  // Adds the deletes to an edit that will make `snapshot`. Call it from the edit's Planner.
  absl::Status AddTo(TableEdit& edit, Connection& db, int64_t snapshot);

  const std::map<int64_t, Entry>& entries() const { return entries_; }  // By the id of their data file.

 private:
  absl::Status WriteFiles(const std::vector<Entry*>& entries, int64_t snapshot);

  Staging& staging_;
  FileOptions options_;
  int threads_ = 1;
  std::map<int64_t, Entry> entries_;
};

}  // namespace headrace::lake
