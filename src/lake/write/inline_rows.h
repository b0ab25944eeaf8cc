// A small commit's rows, in the form that the catalog stores.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/write/write_plan.h"

namespace headrace::lake {

class InlineRows {
 public:
  // Refuses what a Parquet file would. Null if a value has no text that every reader takes.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Make(const WritePlan& plan,
                                                          std::span<const Chunk> chunks);

  // The same for batches that start with these columns.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Of(const Columns& columns,
                                                        const arrow::RecordBatchVector& batches);

  int64_t rows() const { return rows_; }

  // Tells the snapshot and the table's statistics of `count` of the rows. Returns the first of their row ids.
  absl::StatusOr<int64_t> TakeRowIds(Connection& db, NewSnapshot& snapshot, const Table& table,
                                     int64_t count) const;

  // Stores `count` rows from `first`. `sql` is from PrepareInlinedInsert.
  absl::Status Insert(Connection& db, const std::string& sql, int64_t first, int64_t count, int64_t row_id,
                      int64_t snapshot);

 private:
  // Null for `conversion` takes the batches' columns as they are.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Build(const Columns& columns, const FileSchema& schema,
                                                           const Conversion* conversion,
                                                           const arrow::RecordBatchVector& batches);

  // Fills the cells of one column from `row` on. False if it holds text with a NUL.
  bool Fill(const Column& column, const ArrayPtr& array, size_t place, int64_t row);

  int64_t rows_ = 0;
  size_t width_ = 0;
  std::vector<Cell> cells_;  // Row by row. They point into the next two.
  std::vector<ArrayPtr> arrays_;
  std::deque<std::string> texts_;
  std::vector<ColumnStats> stats_;
};

}  // namespace headrace::lake
