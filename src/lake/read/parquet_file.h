// Opening the Parquet files that the catalog lists. Errors name the path.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "lake/catalog/files.h"
#include "pages/row_group_reader.h"

namespace headrace::lake {

// Calls of Arrow's reader may throw. Unlike the others, this error lacks the path.
absl::StatusOr<std::unique_ptr<pages::ParquetFile>> OpenParquet(const FileStore* storage,
                                                                const std::string& path);

// Adds the path to an error, and makes it DataLoss unless it is Unimplemented. OK stays OK.
absl::Status CannotRead(const std::string& path, const absl::Status& cause);

// Opens the file, and calls `use`, which may throw.
absl::Status WithParquet(const FileStore* storage, const std::string& path,
                         absl::FunctionRef<absl::Status(const pages::ParquetFile&)> use);

// Calls `visit` with each batch of these Parquet columns, through all row groups.
absl::Status ForEachBatch(const pages::ParquetFile& file, std::span<const int> leaves, int64_t batch_rows,
                          absl::FunctionRef<absl::Status(const arrow::RecordBatch&)> visit);

// The file's Parquet columns that lie under the top-level field with this id.
std::vector<int> LeavesOfField(parquet::arrow::FileReader& file, int64_t field_id);

// The catalog has no `layout` for a file that another program wrote, so this reads one from its footer. Call
// Store::Locate first.
absl::Status ProbeLayout(ListedFile& file);

// The rows that the footer counts.
absl::StatusOr<int64_t> CountStoredRows(const FileStore& storage, const std::string& path);

// Decodes every page, and drops the values.
absl::Status ReadEveryPage(const FileStore& storage, const std::string& path);

}  // namespace headrace::lake
