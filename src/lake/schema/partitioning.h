// How a table is partitioned, and the partition of a file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lake/schema/column.h"
#include "lake/schema/primary_key.h"

namespace headrace::lake {

inline constexpr size_t kMaxPartitionFields = 16;
inline constexpr char kIdentity[] = "identity";

// A row of ducklake_partition_column.
struct PartitionField {
  bool operator==(const PartitionField& other) const {
    return column_id == other.column_id && transform == other.transform;
  }

  int buckets() const;  // Zero unless the transform is a bucket.
  bool is_part_of_time() const;

  int64_t column_id = 0;
  std::string transform;  // identity, year, month, day, hour or bucket(N).
  std::string name;       // In the names of folders. Set by NameFields.
};
using Partitioning = std::vector<PartitionField>;

// What the rows of a file have in common.
struct Partition {
  bool operator==(const Partition& other) const {
    return values == other.values && (by ? other.IsOf(*by) : !other.by);
  }

  bool IsOf(const Partitioning& fields) const { return by ? *by == fields : fields.empty(); }

  // Below the table's, such as year=2026/country=DE/. It is named as DuckDB names it, whose compaction fails
  // for a partition with files in two folders.
  std::string Folder() const;

  // Unset if the rows may be of any of the key's tablets.
  std::optional<int> Tablet(const PrimaryKey& key) const;

  std::shared_ptr<const Partitioning> by;          // Null if the file is of no partition.
  std::vector<std::optional<std::string>> values;  // For each field, as text.
};

// Reads such as `year(day), bucket(8, id), country`. Empty text is no partitioning.
absl::StatusOr<Partitioning> ParsePartitioning(const std::string& sql, const Columns& columns);

// The inverse of that.
std::string PartitioningAsSql(const Partitioning& fields, const Columns& columns);

// Refuses a transform that is unknown, or does not suit its column.
absl::Status CheckPartitioning(const Partitioning& fields, const Columns& columns);

void NameFields(Partitioning& fields, const Columns& columns);

// A table with a primary key is partitioned by the user's fields, and then by the bucket of its key. These
// convert between the user's fields and all of them.
Partitioning WithTablets(Partitioning fields, const std::optional<PrimaryKey>& key, const Columns& columns);
Partitioning WithoutTablets(Partitioning fields, const std::optional<PrimaryKey>& key);

}  // namespace headrace::lake
