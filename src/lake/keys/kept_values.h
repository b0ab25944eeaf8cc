// Completing partial updates with the values that they keep from the stored rows.
//
// A stored row may be far larger than its update, and lies anywhere in its tablet. So a task first resolves
// all its changes, and notes here which rows and columns they need. Those are then read in one pass over each
// file, sorted by key like the changes, and joined to them a batch at a time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lake/keys/stored_rows.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

class KeptValues {
 public:
  explicit KeptValues(const TabletJob& job) : job_(job) {}

  // Notes that an update of `row`, which exists, keeps these of its columns.
  void Add(const StoredRow& row, std::string_view kept_set);

  // `updates` has the job's columns, in key order with one row for each key. Returns the same rows with their
  // kept values. Refuses one that is left with NULL in a NOT NULL column, since its key is new. This object
  // must outlive the result.
  absl::StatusOr<BatchSource> Complete(BatchSource updates, const SortLimits& limits);

 private:
  // The key's columns, and then those that any update keeps.
  Columns ColumnsToRead() const;
  absl::StatusOr<std::vector<SortInput>> ReadInlinedRows(const std::shared_ptr<const ReadPlan>& plan) const;

  const TabletJob& job_;
  std::map<size_t, Positions> in_files_;            // By place in KeyState::files.
  std::map<size_t, std::vector<int64_t>> inlined_;  // Row ids, by place in KeyState::inlined_tables.
  int64_t rows_ = 0;
  std::string any_kept_;  // The union of the kept sets.
};

}  // namespace headrace::lake
