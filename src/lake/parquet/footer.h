// The end of a Parquet file, and what the catalog keeps of it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "lake/catalog/data_file.h"
#include "lake/parquet/column_encoder.h"
#include "lake/parquet/file_schema.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

inline constexpr std::string_view kParquetMagic = "PAR1";
inline constexpr int kTrailerBytes = 8;  // The length of the metadata, and the magic number again.

struct RowGroupSummary {
  int64_t rows = 0;
  std::vector<ChunkSummary> chunks;  // One for each leaf.
};

// The rest of a file that so far has the magic number and these row groups: metadata, and then the trailer.
absl::StatusOr<std::string> EncodeFooter(const FileSchema& schema, const FileOptions& options,
                                         const std::vector<RowGroupSummary>& groups);

std::vector<ColumnStats> StatsOf(const FileSchema& schema, const std::vector<RowGroupSummary>& groups);

}  // namespace headrace::lake
