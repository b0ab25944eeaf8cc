// Expands a small dictionary of strings, several times faster than Arrow's reader or its Take does.
#pragma once

#include <memory>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

namespace headrace {

// `coded` has 32-bit indexes, which are checked here, and a dictionary of text or bytes without NULLs.
arrow::Result<std::shared_ptr<arrow::Array>> LookUpStrings(const arrow::DictionaryArray& coded);

}  // namespace headrace
