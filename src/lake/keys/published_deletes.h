// What one publish deletes from data files. Deletes are inlined while they are few, or few beside those in
// the delete file.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "lake/edit/file_deletes.h"
#include "lake/keys/tablet_task.h"

namespace headrace::lake {

class PublishedDeletes {
 public:
  explicit PublishedDeletes(const TabletJob& job) : job_(job), deletes_(job.staging) {}

  // Takes the deletes by their place in KeyState::files, and writes the delete files unless they are `few`.
  absl::Status Prepare(std::map<size_t, Positions> by_place, bool few, int threads);

  absl::Status AddTo(TableEdit& edit, Connection& db, int64_t snapshot) {
    return deletes_.AddTo(edit, db, snapshot);
  }

  // Brings `state` up to date, once that edit has committed.
  void UpdateState(const AppliedTable& applied, KeyState& state) const;

 private:
  const TabletJob& job_;
  FileDeletes deletes_;
  // By place. If the file gets a delete file, all the positions that that holds; otherwise null.
  std::map<size_t, std::shared_ptr<Positions>> filed_;
};

}  // namespace headrace::lake
