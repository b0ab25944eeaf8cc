#include "lake/keys/fold.h"

#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include "columnar/arrow_status.h"

namespace headrace::lake {

Fold::Fold(const TabletJob& job, BatchPtr rows)
    : job_(job), rows_(std::move(rows)), is_delete_(rows_->column_data()[job.delete_flag_column()]) {
  if (job.is_partial) kept_sets_.emplace(rows_->column_data()[job.kept_set_column()]);
  last_changes_.reserve(rows_->num_rows());
}

std::string_view Fold::KeptByChange(uint32_t change) const {
  if (!kept_sets_ || kept_sets_->IsNull(change) || is_delete_.Value(change)) return {};
  return kept_sets_->GetView(change);
}

std::string_view Fold::KeptBy(uint32_t row) const {
  const auto narrowed = narrowed_sets_.find(row);
  return narrowed != narrowed_sets_.end() ? narrowed->second : KeptByChange(last_changes_[row].row);
}

void Fold::Add(std::span<const uint32_t> changes) {
  const uint32_t row = size();
  last_changes_.push_back({0, changes.back()});
  if (changes.size() == 1 || KeptByChange(changes.back()).empty()) return;

  const Columns& columns = job_.state.table.columns;
  std::string kept(KeptByChange(changes.back()));
  for (auto change = changes.rbegin() + 1; change != changes.rend() && !kept.empty(); ++change) {
    if (is_delete_.Value(*change)) {
      kept.clear();
      break;
    }
    const std::string_view also_kept = KeptByChange(*change);
    if (also_kept == kept) continue;
    std::string still_kept;
    for (int i = 0; i < std::ssize(columns); ++i) {
      if (!KeptSetHas(kept, columns[i].id)) continue;
      if (KeptSetHas(also_kept, columns[i].id)) {
        AddToKeptSet(columns[i].id, still_kept);
      } else {
        earlier_values_[i].emplace_back(row, *change);
      }
    }
    kept = std::move(still_kept);
  }
  if (kept != KeptByChange(changes.back()))
    narrowed_sets_.emplace_hint(narrowed_sets_.end(), row, std::move(kept));
}

absl::StatusOr<BatchPtr> Fold::Finish() const {
  if (size() == rows_->num_rows()) return rows_;
  HEADRACE_ASSIGN_OR_RETURN(BatchPtr folded, GatherRows({&rows_, 1}, last_changes_));
  if (narrowed_sets_.empty()) return folded;

  arrow::ArrayDataVector columns = folded->column_data();
  for (const auto& [column, values] : earlier_values_) {
    std::vector<Pick> picks = last_changes_;
    for (const auto& [row, change] : values) picks[row].row = change;
    HEADRACE_ASSIGN_OR_RETURN(columns[column], GatherColumn({&rows_, 1}, column, picks));
  }
  arrow::BinaryBuilder sets;
  for (uint32_t row = 0; row < size(); ++row) HEADRACE_RETURN_IF_ERROR(FromArrow(sets.Append(KeptBy(row))));
  HEADRACE_RETURN_IF_ERROR(FromArrow(sets.FinishInternal(&columns[job_.kept_set_column()])));
  return arrow::RecordBatch::Make(rows_->schema(), size(), std::move(columns));
}

}  // namespace headrace::lake
