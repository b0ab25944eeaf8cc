// A small commit's rows, in the form that the catalog stores.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <arrow/record_batch.h>

#include "columnar/conversion.h"
#include "lake/catalog/inlined.h"
#include "lake/parquet/file_schema.h"

namespace headrace::lake {

// The most that inlined rows may take in memory, counting both their values and their cells.
inline constexpr int64_t kMaxInlinedBytes = int64_t{8} << 20;

class InlineRows {
 public:
  // Fails for rows that a Parquet file would refuse. Returns null if some value has no text form that every
  // reader accepts. If `conversion` is null, the batches' columns are used as they are.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Build(const Columns& columns, const FileSchema& schema,
                                                           const Conversion* conversion,
                                                           const arrow::RecordBatchVector& batches);

  // The same for batches that start with these columns. Also null if they are too large.
  static absl::StatusOr<std::unique_ptr<InlineRows>> Of(const Columns& columns,
                                                        const arrow::RecordBatchVector& batches);

  // Whether DuckDB's flush would look for one of the rows in the wrong partition once it is deleted, and so
  // bring it back or delete another. On PostgreSQL, inlined text is stored as bytes, and it takes their
  // escaped form. `columns` are those of the rows.
  bool MisleadDuckDb(const Partitioning& partitioning, const Columns& columns, Dialect dialect) const;

  // For TableEdit::inlined_rows.
  InlinedCells& cells() { return cells_; }

 private:
  // Fills the cells of one column from `row` on. False if a value has no text, or one with a NUL.
  bool Fill(const Column& column, const ArrayPtr& array, size_t place, int64_t row);

  size_t width_ = 0;
  InlinedCells cells_;  // The cells point into `arrays_` and `texts_`.
  std::vector<ArrayPtr> arrays_;
  std::deque<std::string> texts_;
};

}  // namespace headrace::lake
