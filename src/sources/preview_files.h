// What a load of files would do, without sending anything.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/files.h"

namespace headrace {

struct FilePreview {
  std::string format;  // Of the first file, with its dialect, for people.
  std::shared_ptr<arrow::Schema> schema;
  std::vector<std::shared_ptr<arrow::RecordBatch>> first_rows;  // Ten at most.
  uint64_t rows = 0;
  uint64_t bad_rows = 0;
};

// Reads all of `paths` as LoadFiles would for a table with the columns `table`, or for a new one if that is
// null, and sends nothing.
absl::StatusOr<FilePreview> PreviewFiles(const std::vector<std::string>& paths,
                                         std::shared_ptr<arrow::Schema> table, OnNewColumn on_new_column,
                                         const FileOptions& options);

}  // namespace headrace
