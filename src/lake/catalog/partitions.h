// Partitionings and the partitions of files, in the catalog.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "lake/catalog/files.h"

namespace headrace::lake {

// Sets the table's `partitioning` and `partition_id`. It must have its columns.
absl::Status ReadPartitioning(Connection& db, int64_t snapshot, Table& table);

// Ends the table's partitioning, and starts its `partitioning` unless that is empty. Sets `partition_id`.
absl::Status StorePartitioning(Connection& db, NewSnapshot& snapshot, Table& table);

// Gives a file its partition from the catalog. One that the catalog has only in part counts as none.
class PartitionReader {
 public:
  PartitionReader(Connection& db, const Table& table);

  // `values` are the file's, in the order of the fields.
  absl::StatusOr<Partition> Of(int64_t partition_id, std::vector<std::optional<std::string>> values);

 private:
  Connection& db_;
  std::map<int64_t, std::shared_ptr<const Partitioning>> by_id_;
  const std::shared_ptr<const Partitioning> current_;
};

}  // namespace headrace::lake
