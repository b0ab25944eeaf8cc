// Columns of text as Arrow arrays.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/text_field.h"

namespace headrace::formats {

// `type` if text can be parsed into it here, else the string type, which leaves the cast to the sink.
std::shared_ptr<arrow::DataType> ParsedType(const std::shared_ptr<arrow::DataType>& type);

// Such as "a BIGINT", with the spelling that is expected if that is not plain.
std::string DescribeType(const arrow::DataType& type);

struct ParsedColumn {
  std::shared_ptr<arrow::ArrayData> array;  // Null if a value does not fit.
  size_t bad_row = 0;                       // The first such.
};

// The type of `field` is one that ParsedType returns. See formats/text_numbers.h for `exact`.
absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field, bool exact);

// Whether the value is NULL in a column of any type but strings.
bool IsBlank(const TextColumn& column, const TextField& field);

}  // namespace headrace::formats
