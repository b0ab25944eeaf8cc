// Finding the partition of each row.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "lake/schema/partitioning.h"
#include "lake/schema/row_expression.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

struct PartitionLimits {
  size_t partitions = SIZE_MAX;
  size_t value_bytes = SIZE_MAX;  // As text.
};

// Numbers partitions from 0, as it meets them. Thread-safe: `mutex_` guards those that it has met.
class Partitioner {
 public:
  // Null if there are no fields. `columns` are the table's.
  static absl::StatusOr<std::shared_ptr<Partitioner>> Make(const Partitioning& fields, const Columns& columns,
                                                           PartitionLimits limits = {});

  const Columns& columns() const { return columns_; }  // Those that it reads, by their ids.

  // The number of each row's partition. Refuses rows that are past a limit.
  absl::StatusOr<std::shared_ptr<arrow::Int32Array>> Number(const arrow::RecordBatch& rows);

  size_t size() const;
  Partition At(int32_t number) const;

 private:
  // A column for each field.
  absl::StatusOr<BatchPtr> ValuesOf(const arrow::RecordBatch& rows) const;
  absl::Status Add(const arrow::RecordBatch& values, int64_t row) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::shared_ptr<const Partitioning> fields_;
  std::vector<std::optional<RowExpression>> parts_of_times_;  // For each field.
  Columns columns_;
  std::shared_ptr<arrow::Schema> schema_;
  PartitionLimits limits_;

  mutable Mutex mutex_;
  absl::flat_hash_map<std::string, int32_t> numbers_ ABSL_GUARDED_BY(mutex_);  // By the values as a sort key.
  std::deque<Partition> partitions_ ABSL_GUARDED_BY(mutex_);
};

struct PartitionRows {
  Partition partition;
  BatchPtr rows;
};

// The rows of each partition, in their order. `columns` are the table's.
absl::StatusOr<std::vector<PartitionRows>> SplitByPartition(const Partitioning& fields,
                                                            const Columns& columns, const BatchPtr& rows);

}  // namespace headrace::lake
