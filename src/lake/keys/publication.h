// Making some versions of a table visible, all at once: first the heavy part, which changes nothing, and then
// one transaction.
#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "lake/files/inline_rows.h"
#include "lake/keys/published_deletes.h"

namespace headrace::lake {

// One attempt to publish. Call Prepare, Commit and Finish in that order, and stop at the first error. The
// caller must have the table's turn (see Publisher::TakeTurn) throughout.
class Publication {
 public:
  Publication(Store& store, KeyCache& cache, std::shared_ptr<KeyState> state, size_t memory_bytes,
              std::stop_token stop);

  // Runs the tablets' tasks, and writes the delete files. The versions must outlive this object.
  absl::Status Prepare(std::span<const Version> versions);

  // The same for a load that replaces the rows of `removal`.
  absl::Status PrepareReplacing(const Version& version, RowRemoval& removal);

  // In place of Commit, for rows that are published as they commit. That commit takes this object's staging,
  // and has its Planner call AddTo.
  absl::Status AddTo(TableEdit& edit, Connection& db, int64_t snapshot);
  Staging& staging() { return staging_; }

  // Makes the versions visible. A conflict if the table has changed since its state was read.
  absl::StatusOr<AppliedEdit> Commit();

  // Brings the cached KeyState up to date, so that the next publish need not read it again.
  void Finish(const AppliedTable& applied, int64_t snapshot);

 private:
  absl::Status RunTasks(std::span<const Version> versions, int64_t rows, int threads);
  absl::Status EncodeInlinedRows();
  absl::Status PrepareDeletes(bool few, int threads);
  absl::Status VisitDeletedKeys(const TableEdit::DeletedKeyVisitor& visit) const;
  absl::Status UpdateState(const AppliedTable& applied, int64_t snapshot);

  const std::shared_ptr<KeyState> state_;
  const size_t memory_bytes_;
  Staging staging_;
  SharedSpill spill_;
  TabletJob job_;
  std::vector<TabletResult> tablets_;
  PublishedDeletes deletes_;
  RowRemoval* removal_ = nullptr;  // If set, it has all the deletes.
  std::unique_ptr<InlineRows> inlined_;
  std::span<const Version> versions_;
};

}  // namespace headrace::lake
