#include "lake/ingest/row_checks.h"

#include <absl/strings/str_cat.h>
#include <arrow/array.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/ingest/changes.h"
#include "lake/read/file_rows.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// Such as `day = 2026-01-31, n = NULL`.
std::string ValuesAsText(const arrow::RecordBatch& rows, int64_t row, const Columns& shown) {
  std::string text;
  for (const Column& column : shown) {
    const ArrayPtr values = rows.GetColumnByName(column.name);
    std::string value;
    if (values->IsValid(row)) AppendText(*values, row, value);
    absl::StrAppend(&text, text.empty() ? "" : ", ", Printable(column.name), " = ",
                    values->IsValid(row) ? Quoted(value) : "NULL");
  }
  return text;
}

absl::Status CheckAllMeet(const RowExpression& condition, const arrow::RecordBatch& rows,
                          uint64_t rows_before) {
  std::vector<expr::Fault> faults;
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr results, condition.Evaluate(rows, faults));
  const auto& is_met = static_cast<const arrow::BooleanArray&>(*results);
  if (is_met.true_count() == rows.num_rows()) return absl::OkStatus();
  int64_t row = 0;
  while (is_met.IsValid(row) && is_met.Value(row)) ++row;
  const auto fault = std::ranges::find(faults, row, &expr::Fault::row);
  return RefusedError(absl::StrCat(
      "row ", rows_before + row + 1, " (", ValuesAsText(rows, row, condition.columns()), ") does not meet ",
      Quoted(condition.bound().text()), ", the condition of the rows that the load replaces",
      fault == faults.end() ? "" : ": " + fault->cause));
}

}  // namespace

absl::StatusOr<RowChecks> RowChecks::Make(const WritePlan& plan) {
  RowChecks checks;
  checks.plan_ = &plan;
  if (plan.may_skip_publish) checks.rising_keys_ = std::make_shared<RisingKeys>();
  HEADRACE_ASSIGN_OR_RETURN(
      checks.partitioner_,
      Partitioner::Make(WithoutTablets(plan.partitioning, plan.key), plan.columns, kPartitionsOfALoad));
  if (checks.partitioner_) checks.columns_ = checks.partitioner_->columns();
  if (plan.replaced) checks.columns_ = plan.replaced->AddedTo(std::move(checks.columns_));
  HEADRACE_ASSIGN_OR_RETURN(checks.schema_, ArrowSchemaOf(checks.columns_, FieldUse::kReading));
  return checks;
}

absl::Status RowChecks::Check(const Piece& piece) const {
  if (plan_->is_partial() && !*needs_stored_rows_) {
    HEADRACE_ASSIGN_OR_RETURN(const bool needs_them, NeedsStoredRows(*plan_, piece));
    if (needs_them) *needs_stored_rows_ = true;
  }
  if (rising_keys_) HEADRACE_RETURN_IF_ERROR(rising_keys_->Add(*plan_, piece));
  if (!partitioner_ && !plan_->replaced) return absl::OkStatus();
  arrow::ArrayDataVector columns;
  for (const Column& column : columns_) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values,
                              plan_->conversion.Apply(*piece.batch, IndexOfId(plan_->columns, column.id),
                                                      piece.offset, piece.count, piece.rows_before));
    columns.push_back(values->data());
  }
  const BatchPtr rows = Relabelled(schema_, piece.count, columns);
  if (plan_->replaced)
    HEADRACE_RETURN_IF_ERROR(CheckAllMeet(plan_->replaced->condition(), *rows, piece.rows_before));
  return partitioner_ ? partitioner_->Number(*rows).status() : absl::OkStatus();
}

std::optional<Partition> RowChecks::OnlyPartition() const {
  if (!partitioner_ || partitioner_->size() == 0) return Partition();
  return partitioner_->size() == 1 ? std::optional(partitioner_->At(0)) : std::nullopt;
}

}  // namespace headrace::lake
