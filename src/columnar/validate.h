// Checking a record batch that came from outside.
#pragma once

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

namespace headrace::columnar {

// Accepts exactly what RecordBatch::ValidateFull accepts, several times faster on ASCII text, and names the
// column in its error.
absl::Status ValidateBatch(const arrow::RecordBatch& batch);

}  // namespace headrace::columnar
