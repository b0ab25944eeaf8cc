// PostgreSQL's text of an array, such as {1,NULL,"a b"}, as JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace headrace::formats {

// Appends nothing, and returns false, unless `type` is a list and `text` is such an array. The elements
// become JSON strings, which are then parsed as any text.
bool AppendPostgresArray(std::string_view text, const arrow::DataType& type, std::string& json);

// Consumes one element that is no array from the front of `text`. `value` is unset for a NULL.
bool TakePostgresElement(std::string_view& text, std::optional<std::string>& value);

}  // namespace headrace::formats
