// Writing rows to Parquet files in a key order, each file of one partition.
#pragma once

#include <stop_token>
#include <vector>

#include "lake/catalog/tables.h"
#include "lake/files/staging.h"
#include "lake/schema/file_options.h"
#include "lake/schema/partitioner.h"
#include "lake/schema/sort_order.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

struct SortedWrite {
  // For rows of the table that are all of the partition `known`, which may be none or of an earlier
  // partitioning. Sets `partition` or `partitioner`.
  absl::Status PartitionFor(const Table& table, const Partition& known, PartitionLimits most = {});

  Columns columns;        // Of the inputs' batches.
  std::vector<int> kept;  // Those of them that the files get.
  SortColumns sort;
  FileOptions options;
  SortLimits limits;
  std::stop_token stop;
  Partition partition;                       // Of all the rows.
  std::shared_ptr<Partitioner> partitioner;  // In place of that, for rows of any partitions.
};

struct SortedFiles {
  std::vector<DataFile> files;  // Complete and synced, by partition and then in order.
  uint64_t spilled_bytes = 0;
};

// Rows that are equal in the sort order go by their row ids, if they have those.
absl::StatusOr<SortedFiles> WriteSorted(const SortedWrite& write, std::vector<SortInput> inputs,
                                        Staging& staging);

// The rows in the order in which WriteSorted stores them. The write has no `partitioner`.
absl::StatusOr<BatchPtr> InWrittenOrder(const SortedWrite& write, const BatchPtr& rows);

// 0, 1, 2... `count` of them.
std::vector<int> FirstColumns(size_t count);

}  // namespace headrace::lake
