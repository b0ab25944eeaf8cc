// A scan's condition: which rows meet it, and which files and row groups cannot hold any.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/data_file.h"
#include "lake/schema/bound.h"
#include "lake/schema/column.h"

namespace parquet {
class ColumnChunkMetaData;
}  // namespace parquet

namespace headrace::lake {

// Rows are compared as sort keys, so that a filter agrees with the sort order for every type. Immutable.
class Filter {
 public:
  static absl::StatusOr<Filter> Make(const ScanFilter& condition, const Columns& columns);

  int64_t column_id() const { return column_id_; }

  bool MayMatch(const ColumnStats& file) const;
  // `file` is the catalog's statistics for the chunk's file, if it has any. They tell whether there is a NaN.
  bool MayMatch(const parquet::ColumnChunkMetaData& chunk, const std::optional<ColumnStats>& file) const;

  // Clears `keep` for each row whose value in `column` does not match.
  absl::Status Apply(const arrow::RecordBatch& rows, int column, std::vector<bool>& keep) const;

 private:
  // Whether a row matches if it is below (-1), equal to (0) or above (1) the filter's value.
  bool Accepts(int order) const;
  bool MayMatch(std::optional<Bound> min, std::optional<Bound> max,
                const std::optional<ColumnStats>& file) const;

  int64_t column_id_ = 0;
  std::shared_ptr<arrow::DataType> type_;
  ScanFilter::Op op_ = ScanFilter::Op::kEqual;
  std::string key_;             // The value as a sort key.
  std::optional<Bound> bound_;  // The value again. Unset if statistics cannot be compared with it.
};

}  // namespace headrace::lake
