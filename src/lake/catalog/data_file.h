// A Parquet file as the catalog knows it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

// One bucket of a table with a primary key.
struct Tablet {
  // The bucket's folder below the table's, named as DuckDB names it. DuckDB's compaction fails for a bucket
  // with files in two folders.
  std::string Folder() const { return kFolderPrefix + std::to_string(number) + "/"; }
  static constexpr char kFolderPrefix[] = "bucket=";

  int64_t partition_id = 0;
  int number = 0;
};

struct DataFile {
  std::string name;  // The path, relative to the table's folder.
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t footer_bytes = 0;
  std::vector<ColumnStats> columns;
  std::string sorted_by;  // The signature of the order of its rows. Empty: by row id.
  std::optional<Tablet> tablet;
};

inline int64_t CountRows(const std::vector<DataFile>& files) {
  int64_t rows = 0;
  for (const DataFile& file : files) rows += file.rows;
  return rows;
}

}  // namespace headrace::lake
