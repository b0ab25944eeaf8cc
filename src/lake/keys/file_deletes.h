// What one publish deletes from data files.
//
// Deletes are inlined while they are few, or few beside those in the delete file. More make a new delete
// file, which holds the data file's earlier deletes too, each with its snapshot. That is written before the
// transaction, for the snapshot that the publish expects to get. If another commit takes that one first, the
// transaction writes the file again or inlines the deletes, whichever holds up other commits less.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lake/edit/lake_edit.h"
#include "lake/keys/tablet_task.h"

namespace headrace::lake {

class FileDeletes {
 public:
  explicit FileDeletes(const TabletJob& job) : job_(job) {}

  // Takes the deletes of the tablets, and writes the delete files unless they are `few`.
  absl::Status Prepare(std::vector<TabletResult>& tablets, bool few, int threads);

  // Adds the deletes to an edit that will make `snapshot`. Call it from the edit's Planner.
  absl::Status AddTo(TableEdit& edit, Connection& db, int64_t snapshot);

  // Brings `state` up to date, once that edit has committed.
  void UpdateState(const AppliedTable& applied, KeyState& state) const;

 private:
  // The deletes from one data file.
  struct Entry {
    // Whether the delete file was written for another snapshot than the one that the publish gets.
    bool is_stale(int64_t snapshot) const {
      return written && written->first_snapshot < written->last_snapshot &&
             written->last_snapshot != snapshot;
    }

    size_t place = 0;  // In KeyState::files.
    Positions positions;
    ListedFile earlier;                 // The file, with all its deletes so far. Set only for a delete file.
    std::optional<DeleteFile> written;  // Unset if `positions` are to be inlined.
    std::shared_ptr<Positions> filed;   // All the positions that `written` holds.
  };

  absl::Status WriteFiles(const std::vector<Entry*>& entries, int64_t snapshot);

  const TabletJob& job_;
  int threads_ = 1;
  std::vector<Entry> entries_;
};

}  // namespace headrace::lake
