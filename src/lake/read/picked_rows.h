// Reading a few scattered rows of a Parquet row group.
//
// Their pages must be decompressed all the same. But Arrow's reader would also build an array of every
// value, which takes several times as long.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace parquet::arrow {
class FileReader;
}  // namespace parquet::arrow

namespace headrace::lake {

// The schema in which PickRows gives these Parquet columns. Null if one of them is nested, or of a type that
// it cannot read.
std::shared_ptr<arrow::Schema> PickedSchema(parquet::arrow::FileReader& file, std::span<const int> leaves);

// `rows` rise, and count from the start of the group. Null if their text takes more than `max_bytes`. It may
// throw.
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> PickRows(parquet::arrow::FileReader& file, int group,
                                                             std::span<const int> leaves,
                                                             const std::shared_ptr<arrow::Schema>& schema,
                                                             std::span<const uint32_t> rows,
                                                             int64_t max_bytes);

}  // namespace headrace::lake
