// A Parquet file as the catalog knows it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lake/schema/partitioning.h"

namespace headrace::lake {

// The statistics of one leaf column.
struct ColumnStats {
  int64_t column_id = 0;
  int64_t bytes = 0;
  int64_t values = 0;  // Without NULLs.
  int64_t nulls = 0;
  std::optional<std::string> min;  // Unset: not known.
  std::optional<std::string> max;
  std::optional<bool> has_nan;  // Unset for a type without NaN.
};

struct DataFile {
  std::string name;  // The path, relative to the table's folder.
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t footer_bytes = 0;
  std::vector<ColumnStats> columns;
  std::string sorted_by;  // The signature of the order of its rows. Empty: by row id.
  Partition partition;
};

inline int64_t CountRows(const std::vector<DataFile>& files) {
  int64_t rows = 0;
  for (const DataFile& file : files) rows += file.rows;
  return rows;
}

}  // namespace headrace::lake
