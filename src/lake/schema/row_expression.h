// An expression over the columns of a table, which it finds in any batch by their ids.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <arrow/record_batch.h>

#include "expr/expression.h"
#include "lake/schema/column.h"

namespace headrace::lake {

// The columns of `wanted`, taken from rows that may have been written for earlier ones. Both schemas are for
// FieldUse::kReading.
absl::StatusOr<arrow::ArrayVector> ColumnsById(const arrow::RecordBatch& rows, const arrow::Schema& wanted);

// Immutable, and so thread-safe.
class RowExpression {
 public:
  enum class Use {
    kCondition,
    kPlacement,  // Decides where rows are stored, and so must give the same whenever it is evaluated.
  };
  static absl::StatusOr<RowExpression> Bind(std::string_view text, const Columns& all, Use use);

  const Columns& columns() const { return columns_; }       // Those that it uses.
  const expr::Expression& bound() const { return bound_; }  // To those columns.

  // As expr::Expression::Evaluate.
  absl::StatusOr<ArrayPtr> Evaluate(const arrow::RecordBatch& rows, std::vector<expr::Fault>& faults) const;
  // The same where a row that fails may count as NULL.
  absl::StatusOr<ArrayPtr> Evaluate(const arrow::RecordBatch& rows) const;

 private:
  Columns columns_;
  std::shared_ptr<arrow::Schema> schema_;
  expr::Expression bound_;
};

}  // namespace headrace::lake
