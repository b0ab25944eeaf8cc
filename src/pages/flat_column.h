// Reading a *flat* column of a row group into Arrow arrays. That is a top-level column of numbers, times,
// booleans or strings.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <arrow/type_fwd.h>

#include "pages/page_reader.h"

namespace parquet {
class ColumnDescriptor;
}  // namespace parquet

namespace headrace::pages {

// For one thread. Every call may throw. Strings are not checked to be UTF-8.
class FlatColumn {
 public:
  // Whether the column is flat, if Arrow's reader would give it this type.
  static bool CanRead(const parquet::ColumnDescriptor& column, const arrow::DataType& type);

  // `column` must outlive the result.
  static std::unique_ptr<FlatColumn> Make(const parquet::ColumnDescriptor& column,
                                          std::shared_ptr<arrow::DataType> type,
                                          std::unique_ptr<PageReader> pages, arrow::MemoryPool* pool);
  virtual ~FlatColumn() = default;

  // The next `rows`, or fewer but at least one if their strings would take more than `max_bytes`.
  virtual std::shared_ptr<arrow::ArrayData> Read(int64_t rows, int64_t max_bytes) = 0;

  // In place of Read: only these rows, which rise. Takes the size of their strings from `room`, and returns
  // null if that is used up.
  virtual std::shared_ptr<arrow::ArrayData> Pick(std::span<const uint32_t> rows, int64_t& room) = 0;

  // Whether the last page that was read has more rows.
  virtual bool is_within_page() const = 0;
};

}  // namespace headrace::pages
