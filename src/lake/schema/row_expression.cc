#include "lake/schema/row_expression.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "columnar/conversion.h"
#include "expr/syntax.h"

namespace headrace::lake {

absl::StatusOr<arrow::ArrayVector> ColumnsById(const arrow::RecordBatch& rows, const arrow::Schema& wanted) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Conversion conversion,
      Conversion::Make(*rows.schema(), wanted, {.match_by_id = true, .ignore_extra = true}));
  arrow::ArrayVector columns(wanted.num_fields());
  for (int i = 0; i < wanted.num_fields(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(columns[i], conversion.Apply(rows, i, 0, rows.num_rows(), 0));
  }
  return columns;
}

absl::StatusOr<RowExpression> RowExpression::Bind(std::string_view text, const Columns& all, Use use) {
  HEADRACE_ASSIGN_OR_RETURN(const expr::Syntax syntax, expr::Parse(text));
  RowExpression expression;
  for (const std::string& name : expr::ColumnsIn(syntax)) {
    const int index = IndexOf(all, name);
    if (index >= 0 && IndexOf(expression.columns_, name) < 0) expression.columns_.push_back(all[index]);
  }
  HEADRACE_ASSIGN_OR_RETURN(expression.schema_, ArrowSchemaOf(expression.columns_, FieldUse::kReading));
  HEADRACE_ASSIGN_OR_RETURN(
      expression.bound_, use == Use::kCondition
                             ? expr::Expression::BindCondition(text, *expression.schema_)
                             : expr::Expression::Bind(text, *expression.schema_, {.may_use_clock = false}));
  return expression;
}

absl::StatusOr<ArrayPtr> RowExpression::Evaluate(const arrow::RecordBatch& rows,
                                                 std::vector<expr::Fault>& faults) const {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::ArrayVector columns, ColumnsById(rows, *schema_));
  return bound_.Evaluate(columns, rows.num_rows(), faults);
}

absl::StatusOr<ArrayPtr> RowExpression::Evaluate(const arrow::RecordBatch& rows) const {
  std::vector<expr::Fault> faults;
  return Evaluate(rows, faults);
}

}  // namespace headrace::lake
