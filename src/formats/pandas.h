// What pandas leaves in the Parquet and Arrow files that it writes, and no other program would understand.
#pragma once

#include <memory>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace headrace::formats {

// Names the columns of an unnamed index as pandas' reset_index does. One of plain integers, as filtering
// leaves, holds no data, and becomes null. A column that `table` has under pandas' own name stays as it is.
// `table` may be null.
void NamePandasIndex(arrow::FieldVector& columns, const arrow::Schema* table);

// pandas stores a period as its number since 1970. These give the date or the time at which it starts, and
// leave any other column as it is.
std::shared_ptr<arrow::Field> WithPeriodStart(const std::shared_ptr<arrow::Field>& column);
absl::StatusOr<std::shared_ptr<arrow::Array>> ToPeriodStarts(const arrow::Field& column,
                                                             const std::shared_ptr<arrow::Array>& values);

}  // namespace headrace::formats
