// Folding the changes to one key into one change that has the same effect.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <arrow/array.h>

#include "lake/keys/tablet_job.h"

namespace headrace::lake {

// The result for a key is its last change. But a column which that one keeps takes its value from the latest
// change before it that has one. The search ends at a delete, after which the defaults stand. Only if it
// finds neither does the result still keep the column, which then means the stored row's value.
class Fold {
 public:
  // `rows` has the job's columns.
  Fold(const TabletJob& job, BatchPtr rows);

  // Adds a row to the result. `changes` are rows of one key, oldest first, and at least one.
  void Add(std::span<const uint32_t> changes);

  uint32_t size() const { return static_cast<uint32_t>(last_changes_.size()); }
  bool IsDelete(uint32_t row) const { return is_delete_.Value(last_changes_[row].row); }
  // The row's kept set. Empty for a whole row.
  std::string_view KeptBy(uint32_t row) const;

  absl::StatusOr<BatchPtr> Finish() const;

 private:
  std::string_view KeptByChange(uint32_t change) const;

  const TabletJob& job_;
  const BatchPtr rows_;
  const arrow::BooleanArray is_delete_;
  std::optional<arrow::BinaryArray> kept_sets_;

  std::vector<Pick> last_changes_;  // One for each row of the result.
  // By column: the rows of the result that take it from an earlier change, each with that change.
  std::map<int, std::vector<std::pair<uint32_t, uint32_t>>> earlier_values_;
  std::map<uint32_t, std::string> narrowed_sets_;  // The rows that keep less than their last change did.
};

}  // namespace headrace::lake
