// Reads a Parquet file with RowGroupReader, and with Arrow's reader alone, which is the reference.
#pragma once

#include <memory>
#include <string>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "pages/row_group_reader.h"

namespace headrace::test {

arrow::Result<pages::ParquetFile> OpenParquetBytes(std::string bytes);

// In batches of at most `batch_rows`, each of which it validates.
arrow::Result<std::shared_ptr<arrow::Table>> ReadByPages(const pages::ParquetFile& file, int64_t batch_rows,
                                                         int64_t max_text_bytes = pages::kUsualMaxTextBytes);

arrow::Result<std::shared_ptr<arrow::Table>> ReadByArrow(const pages::ParquetFile& file);

}  // namespace headrace::test
