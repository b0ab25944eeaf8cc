// Copying chosen rows out of several arrays.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace headrace::lake {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

// Returns batches that are not empty, and then null.
using BatchSource = std::function<absl::StatusOr<BatchPtr>()>;
BatchSource SourceOf(BatchPtr batch);

// One row of one of several batches.
struct Pick {
  uint32_t source = 0;
  uint32_t row = 0;
};

// The arrays have one type, which is that of a table's column.
absl::StatusOr<std::shared_ptr<arrow::ArrayData>> GatherArrays(const arrow::ArrayDataVector& arrays,
                                                               std::span<const Pick> picks);

// The batches have one schema, whose types are those of a table's columns.
absl::StatusOr<std::shared_ptr<arrow::ArrayData>> GatherColumn(std::span<const BatchPtr> batches, int column,
                                                               std::span<const Pick> picks);
absl::StatusOr<BatchPtr> GatherRows(std::span<const BatchPtr> batches, std::span<const Pick> picks);

// The memory that its buffers take.
int64_t BytesOf(const arrow::RecordBatch& batch);

}  // namespace headrace::lake
