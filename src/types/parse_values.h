// The one parser of values. CSV, JSON, Arrow strings, filters and the text in a lake's catalog all go through
// it, so the same text is the same value everywhere. Every function is thread-safe.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"
#include "types/text_field.h"

namespace headrace {

// Whether ParseValues can make this type. It can make every type of a lake that has no children.
bool CanParseValues(const arrow::DataType& type);

struct ParsedColumn {
  std::shared_ptr<arrow::ArrayData> array;  // NULL at the bad rows. Null if there are too many of them.
  std::vector<size_t> bad_rows;             // Rising.
};

// Parses the fields of a file. A row is bad if it does not parse, or is NULL although `field` is not
// nullable. Stops at the first bad row past `max_bad_rows`. The text must be UTF-8, which is not checked
// here.
arrow::Result<ParsedColumn> ParseValues(const TextColumn& column, const arrow::Field& field,
                                        size_t max_bad_rows);

// Parses an array of strings or binaries, and fails with the first value that is not of `type`. Arrow has
// NULLs of its own, so an empty string is not NULL here, as it would be in a file.
arrow::Result<ArrayPtr> ParseStrings(const arrow::Array& strings, const TypePtr& type,
                                     const TextStyle& style = {});

// The 16 bytes of a UUID that is written with or without its hyphens.
std::optional<std::string> ParseUuid(std::string_view text);

// Whether the text of a BLOB is PostgreSQL's, with one \x before all the bytes, and not DuckDB's, with one
// before each that it escapes. DuckDB writes its hexadecimal digits in upper case.
bool IsPostgresBlob(std::string_view text);

// Whether the value is NULL in a column of any type but strings.
bool IsBlank(const TextColumn& column, const TextField& field);

// For error messages: such as "a BIGINT", or "a DATE (YYYY-MM-DD)" where the spelling is not obvious.
std::string DescribeType(const arrow::DataType& type);

}  // namespace headrace
