// Record batches as a source for the pipeline. headrace/files.h declares LoadArrow.
#pragma once

#include <arrow/type_fwd.h>

#include "sources/preview_files.h"

namespace headrace {

// Reads all of `rows`, and sends nothing. Unless `table` is null, it checks that they fit those columns.
absl::StatusOr<FilePreview> PreviewArrow(arrow::RecordBatchReader& rows, const arrow::Schema* table,
                                         OnNewColumn on_new_column, const FileOptions& options);

}  // namespace headrace
