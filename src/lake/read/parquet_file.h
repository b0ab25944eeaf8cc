// Opening the Parquet files that the catalog lists. Errors name the path.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lake/catalog/files.h"

namespace parquet::arrow {
class FileReader;
}  // namespace parquet::arrow

namespace headrace::lake {

// The reader verifies the checksum of each page. Its calls may throw, and it may leave strings in a
// dictionary. Unlike the others, this error lacks the path.
absl::StatusOr<std::unique_ptr<parquet::arrow::FileReader>> OpenParquet(const FileStore* storage,
                                                                        const std::string& path);
absl::Status CannotRead(const std::string& path, const absl::Status& cause);

// Opens the file, and calls `use`, which may throw.
absl::Status WithParquet(const FileStore* storage, const std::string& path,
                         absl::FunctionRef<absl::Status(parquet::arrow::FileReader&)> use);

// The file's Parquet columns that lie under the top-level field with this id.
std::vector<int> LeavesOfField(parquet::arrow::FileReader& file, int64_t field_id);

// Gives a file that another program wrote its `layout`, from the footer. Files must have been located, here
// and below.
absl::Status ProbeLayout(ListedFile& file);

// The rows that the footer counts.
absl::StatusOr<int64_t> CountStoredRows(const FileStore& storage, const std::string& path);

// Decodes every page, and drops the values.
absl::Status ReadEveryPage(const FileStore& storage, const std::string& path);

}  // namespace headrace::lake
