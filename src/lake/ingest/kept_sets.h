// Which columns each row of a partial update keeps: between the names that a load gives, and the
// KeptSetColumn.
#pragma once

#include <memory>

#include <arrow/array/array_binary.h>

#include "lake/ingest/write_plan.h"

namespace headrace::lake {

// For a plan that `names_kept_columns`. Refuses a name that is none of the table's, or is of its key.
absl::StatusOr<std::shared_ptr<arrow::BinaryArray>> ReadKeptSets(const WritePlan& plan, const Piece& piece);

// The other way: the names of the columns in each set.
absl::StatusOr<ArrayPtr> NamesOfKeptSets(const Columns& columns, const arrow::BinaryArray& sets);

inline bool RowKeeps(const WritePlan& plan, const Piece& piece, int64_t row, const Column& column) {
  return KeptSetHas(piece.kept_sets ? piece.kept_sets->GetView(row) : plan.kept_by_all, column.id);
}

// `values` are those of a column that the load has. Returns them with the default where a row keeps it.
absl::StatusOr<ArrayPtr> WithDefaultsWhereKept(const WritePlan& plan, const Piece& piece, int column,
                                               ArrayPtr values);

}  // namespace headrace::lake
