// PostgreSQL's text of an array, such as {1,NULL,"a b"}, as JSON.
#pragma once

#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace headrace::formats {

// Appends nothing, and returns false, unless `type` is a list and `text` is such an array. The elements
// become JSON strings, which are then parsed as any text.
bool AppendPostgresArray(std::string_view text, const arrow::DataType& type, std::string& json);

}  // namespace headrace::formats
