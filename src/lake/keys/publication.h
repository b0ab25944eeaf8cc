// Making some versions of a table visible, all at once: first the heavy part, which changes nothing, and then
// one transaction.
#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "lake/keys/file_deletes.h"
#include "lake/write/inline_rows.h"

namespace headrace::lake {

// For the thread that has the table's turn.
class Publication {
 public:
  Publication(Store& store, KeyCache& cache, std::shared_ptr<KeyState> state, size_t memory_bytes,
              std::stop_token stop);

  // Runs the tablets' tasks, and writes the delete files. The versions must outlive this object.
  absl::Status Prepare(std::span<const Version> versions);

  // Stores `snapshot` with the changes, notes that the versions up to `last` are visible, and returns the
  // snapshot at which they are. Overtaken if the table has changed. May be repeated in another transaction.
  absl::StatusOr<int64_t> Apply(Connection& db, NewSnapshot& snapshot, int64_t last);

  // Once that transaction has committed: brings the state up to date, which saves reading it again.
  void Finish();

  Staging& staging() { return staging_; }

 private:
  absl::Status RunTasks(std::span<const Version> versions, int64_t rows, int threads);
  absl::Status SpellInlinedRows();
  absl::Status EndInlinedRows(Connection& db, NewSnapshot& snapshot) const;
  absl::Status ApplyRows(Connection& db, NewSnapshot& snapshot);
  absl::Status ApplyDeletedKeys(Connection& db) const;
  absl::Status UpdateState();

  const std::shared_ptr<KeyState> state_;
  const size_t memory_bytes_;
  Staging staging_;
  SharedSpill spill_;
  TabletJob job_;
  std::vector<TabletResult> tablets_;
  FileDeletes deletes_;
  std::unique_ptr<InlineRows> inlined_;

  // From Apply.
  int64_t published_ = 0;
  int64_t snapshot_ = 0;
  std::string mark_;
  int64_t first_file_id_ = 0;
  int64_t first_inlined_id_ = 0;
  std::string inlined_table_;
};

}  // namespace headrace::lake
