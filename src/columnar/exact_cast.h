// Casts between types without children, which keep every value or fail.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace headrace {

using ArrayPtr = std::shared_ptr<arrow::Array>;
using TypePtr = std::shared_ptr<arrow::DataType>;

// Whether some values of `from` have an equal in `to`. `to` is a type that SqlTypeName has a name for.
bool CanCast(const arrow::DataType& from, const arrow::DataType& to);

// The error is a RefusedError that shows the first value that does not fit. A timestamp without a zone counts
// as UTC.
absl::StatusOr<ArrayPtr> CastExactly(const ArrayPtr& array, const TypePtr& to);

// Text made by `spell`, such as AppendText, of each value that is not NULL.
using Speller = void (*)(const arrow::Array& array, int64_t row, std::string& out);
absl::StatusOr<ArrayPtr> SpellEach(const arrow::Array& array, Speller spell);

// The first row of `array` that `accepts` rejects, given that it rejects the whole.
int64_t FirstRejectedRow(const arrow::Array& array, const std::function<bool(const ArrayPtr&)>& accepts);

}  // namespace headrace
