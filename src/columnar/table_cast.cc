// PlainSchema and TableCast, of headrace/columnar.h.
#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/expanded_size.h"
#include "columnar/names.h"
#include "columnar/plain_type.h"
#include "headrace/columnar.h"

namespace headrace {

absl::StatusOr<std::shared_ptr<arrow::Schema>> PlainSchema(const arrow::Schema& schema) {
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) {
    HEADRACE_RETURN_IF_ERROR(CheckName("column", field->name()));
    const absl::StatusOr<TypePtr> type = PlainType(field->type());
    if (!type.ok()) return Annotate(type.status(), "column " + Quoted(field->name()));
    fields.push_back(arrow::field(field->name(), *type));
  }
  return arrow::schema(std::move(fields));
}

struct TableCast::State {
  Conversion conversion;
  std::vector<int> filled;  // The table's columns that the load has.
  std::shared_ptr<arrow::Schema> schema;
};

TableCast::TableCast(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<TableCast> TableCast::Make(const arrow::Schema& load, const arrow::Schema& table,
                                          bool ignore_new_columns) {
  auto state = std::make_shared<State>();
  HEADRACE_ASSIGN_OR_RETURN(const auto target, PlainSchema(table));
  HEADRACE_ASSIGN_OR_RETURN(state->conversion,
                            Conversion::Make(load, *target, {.ignore_extra = ignore_new_columns}));
  arrow::FieldVector fields;
  for (int i = 0; i < target->num_fields(); ++i) {
    if (state->conversion.source_of(i) < 0) continue;
    state->filled.push_back(i);
    fields.push_back(target->field(i));
  }
  if (fields.empty()) return RefusedError("the load has none of the table's columns");
  state->schema = arrow::schema(std::move(fields));
  return TableCast(std::move(state));
}

const std::shared_ptr<arrow::Schema>& TableCast::schema() const { return state_->schema; }

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> TableCast::Apply(const arrow::RecordBatch& batch,
                                                                     uint64_t rows_before) const {
  constexpr int64_t kMaxBytes = int64_t{16} << 20;
  constexpr int64_t kMaxRowBytes = int64_t{256} << 20;
  const Conversion& conversion = state_->conversion;
  const auto fits = [&](int64_t rows, int64_t limit) {
    int64_t bytes = 0;
    for (const int column : state_->filled) {
      bytes += ExpandedSize(*batch.column_data()[conversion.source_of(column)], 0, rows, limit);
      if (bytes > limit) return false;
    }
    return true;
  };
  int64_t rows = batch.num_rows();
  while (rows > 1 && !fits(rows, kMaxBytes)) rows /= 2;
  if (rows == 1 && !fits(rows, kMaxRowBytes)) {
    return RefusedError("row " + std::to_string(rows_before + 1) + " takes more than the " +
                        ByteSize(kMaxRowBytes) + " that a row may take once it is decoded");
  }

  arrow::ArrayVector columns;
  for (const int column : state_->filled) {
    HEADRACE_ASSIGN_OR_RETURN(columns.emplace_back(), conversion.Apply(batch, column, 0, rows, rows_before));
  }
  return arrow::RecordBatch::Make(state_->schema, rows, std::move(columns));
}

}  // namespace headrace
