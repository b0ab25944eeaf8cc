// Reads one row group of a Parquet file as Arrow batches. Loads and the lake both read through this.
//
// Arrow's reader gives the footer, the types, and any column that is nested or of a rare type. The flat
// columns, which are most of the work, are decoded in this folder. That takes less than half the time.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <arrow/result.h>
#include <arrow/type_fwd.h>
#include <parquet/arrow/reader.h>
#include <parquet/properties.h>

namespace headrace::pages {

class FlatColumn;

// Callers size a batch by the one before, but its strings may turn out far longer.
inline constexpr int64_t kUsualMaxTextBytes = int64_t{64} << 20;

// An open file. Arrow's reader does not tell the first two, which it was opened with.
struct ParquetFile {
  // Verifies the checksum of each page, and reads through a buffer of `buffer_bytes` for each column.
  static parquet::ReaderProperties Properties(arrow::MemoryPool* pool, int64_t buffer_bytes);

  std::shared_ptr<arrow::io::RandomAccessFile> bytes;
  parquet::ReaderProperties properties;
  std::unique_ptr<parquet::arrow::FileReader> reader;
};

// For one thread at a time. After an error it must not be used again.
class RowGroupReader {
 public:
  // `leaves` are the Parquet columns to read, and rise. The result has a column for each top-level field that
  // they lie under. `file` must outlive it, and have no other reader meanwhile.
  static arrow::Result<std::unique_ptr<RowGroupReader>> Open(const ParquetFile& file, int group,
                                                             std::span<const int> leaves);
  ~RowGroupReader();

  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

  // Null at the end. It gives fewer rows than `max_rows` if a column's strings would take more than
  // `max_text_bytes`. Fails if the pages and the footer differ in their number of rows.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> Next(int64_t max_rows,
                                                          int64_t max_text_bytes = kUsualMaxTextBytes);

  // In place of Next, if every column is flat: only these rows, which rise. Their pages must be decompressed
  // all the same, but no array is built of the others. Null if their strings take more than `max_bytes`.
  bool can_pick() const { return by_arrow_ == nullptr; }
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> Pick(std::span<const uint32_t> rows, int64_t max_bytes);

 private:
  struct Column {
    std::unique_ptr<FlatColumn> flat;         // Null if Arrow reads it.
    std::shared_ptr<arrow::ArrayData> ahead;  // Rows that have been read and not given out, or null.
  };

  explicit RowGroupReader(parquet::arrow::FileReader& file);
  arrow::Status OpenColumns(const ParquetFile& file, int group, std::span<const int> leaves);
  // Gives each of Arrow's columns rows `ahead`, unless they have some.
  arrow::Status ReadByArrow(int64_t max_rows);
  arrow::Status CheckEnd();

  parquet::arrow::FileReader& file_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Column> columns_;
  std::unique_ptr<arrow::RecordBatchReader> by_arrow_;  // Null if every column is flat.
  int64_t rows_left_ = 0;                               // By the footer.
};

}  // namespace headrace::pages
