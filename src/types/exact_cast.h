// The one cast between types without children. It keeps every value, or fails.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"

namespace headrace {

// Whether some values of `from` have an equal in `to`.
bool CanCast(const arrow::DataType& from, const arrow::DataType& to);

// Fails as Invalid with the first value that does not fit. Text goes through ParseStrings, except that a BLOB
// takes a string's own bytes. Between two timestamp types, one without a zone counts as UTC. With
// `truncate_times`, a time or timestamp loses the decimals that `to` does not keep.
arrow::Result<ArrayPtr> CastExactly(const ArrayPtr& array, const TypePtr& to, bool truncate_times = false);

// Follows the refusal of a time that `truncate_times` would take.
inline constexpr char kTruncateHint[] =
    " (it has more decimals than the column keeps; to drop them, set time_precision=truncate)";

// The text that `print`, such as AppendText, makes of each value that is not NULL.
using Printer = void (*)(const arrow::Array& array, int64_t row, std::string& out);
arrow::Result<ArrayPtr> PrintEach(const arrow::Array& array, Printer print);

// The first row of `array` that `accepts` rejects, given that it rejects the whole. A binary search.
int64_t FirstRejectedRow(const arrow::Array& array, const std::function<bool(const ArrayPtr&)>& accepts);

}  // namespace headrace
