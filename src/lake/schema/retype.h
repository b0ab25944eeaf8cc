// What becomes of a column, and of its values, when it gets another type.
#pragma once

#include <cstdint>

#include "columnar/conversion.h"
#include "lake/schema/column.h"

namespace headrace::lake {

// Whether readers can cast the values as they read them, so that no file needs to be rewritten.
bool IsWidening(const arrow::DataType& from, const arrow::DataType& to);

// The column with the type of `field`, and its default cast to that. It keeps its id, because DuckDB orders
// columns by their ids. Any children get new ones, after `last_id`, which it advances.
absl::StatusOr<Column> Retyped(const Column& column, const arrow::Field& field, int64_t& last_id);

// Casts the values of one column to its new type, and refuses one that would change or lose a digit.
class ValueCast {
 public:
  static absl::StatusOr<ValueCast> Make(const Column& from, const Column& to);

  absl::StatusOr<ArrayPtr> Apply(const ArrayPtr& values) const;

 private:
  Conversion conversion_;
};

}  // namespace headrace::lake
