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

  // For those from Make: the batches that they were made of, and the rows of some parts of those.
  const arrow::RecordBatchVector& batches() const { return batches_; }
  static absl::StatusOr<std::unique_ptr<InlineRows>> Make(const WritePlan& plan,
                                                          arrow::RecordBatchVector batches);

  // Adds the rows to the table, and returns the first of their row ids. `sql` is from PrepareInlinedInsert.
  absl::StatusOr<int64_t> Insert(Connection& db, NewSnapshot& snapshot, const Table& table,
                                 const std::string& sql);

 private:
  // Null for `conversion` takes the batches' columns as they are.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Build(const Columns& columns, const FileSchema& schema,
                                                           const Conversion* conversion,
                                                           const arrow::RecordBatchVector& batches);

  // Fills the cells of one column from `row` on. False if it holds text with a NUL.
  bool Fill(const Column& column, const ArrayPtr& array, size_t place, int64_t row);

  arrow::RecordBatchVector batches_;
  int64_t rows_ = 0;
  size_t width_ = 0;
  std::vector<Cell> cells_;  // Row by row. They point into the next two.
  std::vector<ArrayPtr> arrays_;
  std::deque<std::string> texts_;
  std::vector<ColumnStats> stats_;
};

}  // namespace headrace::lake
