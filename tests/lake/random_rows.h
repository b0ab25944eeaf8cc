// Seeded rows of every type that a table can have, and Parquet files of them, without a lake.
#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "lake/catalog/data_file.h"
#include "lake/schema/column.h"
#include "lake/schema/file_options.h"
#include "lake/sort/gather.h"

namespace headrace::test {

// From SQL such as `id BIGINT, tags VARCHAR[]`.
lake::Columns ColumnsOf(const std::string& sql);

// Each column draws from about `distinct` values. Where it may be NULL, about one value in eight is.
lake::BatchPtr RandomRows(const lake::Columns& columns, int64_t count, int64_t distinct,
                          std::mt19937_64& random);

// Each row as a line of JSON values, so that a failure shows the rows that differ.
std::vector<std::string> LinesOf(const arrow::RecordBatch& rows);
// The same for all the rows of a source. An error is the last line.
std::vector<std::string> LinesOf(const lake::BatchSource& source);

struct EncodedFile {
  std::string bytes;
  std::vector<lake::ColumnStats> stats;
};

// A Parquet file from the lake's encoder, with one row group for each batch.
absl::StatusOr<EncodedFile> EncodeFile(const lake::Columns& columns,
                                       const std::vector<lake::BatchPtr>& groups,
                                       const lake::FileOptions& options = {});

}  // namespace headrace::test
