// Columns of text as Arrow arrays. Every function is thread-safe, and cheap enough for a single row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "types/parse_values.h"
#include "types/text_field.h"

namespace headrace::formats {

inline constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  // In UTF-8.

// Follows the refusal of a column that the table lacks.
inline constexpr char kNewColumnHint[] = " (to load it anyway, pass --on-new-column ignore or add)";
inline constexpr char kNewColumnHeaderHint[] =
    " (to load it anyway, send the header on_new_column: ignore or add)";

inline constexpr char kAbsentButNeeded[] =
    "an expression needs it, and cannot see the stored value that it would keep";
inline constexpr char kNotUtf8InFile[] =
    "is not UTF-8 (name the encoding, such as with -o encoding=windows-1252)";
inline constexpr char kNulInFile[] =
    "a NUL byte shows that this is not UTF-8 (name the encoding, such as with -o encoding=utf-16le)";

// `type` if text can be parsed into it here, else the string type, which leaves the cast to the sink. Every
// type of the lake can: lists, structs and maps from JSON, and lists from PostgreSQL's arrays too.
std::shared_ptr<arrow::DataType> ParsedType(const std::shared_ptr<arrow::DataType>& type);

// As ParseValues, for any type that ParsedType returns. It heeds kGuessedTypeKey.
absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field,
                                         size_t max_bad_rows);

struct RowFault {
  size_t row = 0;      // From 0, among the rows of the call, bad ones included.
  int field = -1;      // In the schema, if one of its values is to blame.
  std::string column;  // Empty if the row as a whole is to blame.
  std::string value;   // As it was read, and so not safe to print.
  std::string cause;   // Such as `"x" is not a BIGINT`. Printable.
  // Set by the readers that know them.
  uint64_t line = 0;
  std::string text;
  bool misfit = false;   // Other types or columns would have taken it.
  bool guessed = false;  // And it is the data that decides those.

  // The column, if any, and the cause.
  std::string Describe() const;
};

struct BadRowPolicy {
  // If false, a value that does not convert becomes NULL. Its row is then bad only if the column is NOT NULL.
  bool strict = true;
  size_t max_bad_rows = kAnyNumber;  // In one call, which stops at the first past these.
};

struct ParsedRows {
  std::shared_ptr<arrow::RecordBatch> batch;  // Without the bad rows. Null if there are too many of them.
  std::vector<RowFault> bad_rows;             // In order, each once.
  uint64_t unselected = 0;                    // The rows that a filter has left out.
};

// `columns` has one column for each field of `schema`, all of one length.
absl::StatusOr<ParsedRows> ParseRows(std::span<const TextColumn> columns,
                                     const std::shared_ptr<arrow::Schema>& schema, BadRowPolicy policy = {});

// The steps of ParseRows, for readers that parse their columns themselves.
RowFault BadValue(const TextColumn& column, const arrow::Field& field, size_t row);
// `bad_rows` may be in any order. Of those for one row, the first counts. If there are too many, `arrays` may
// hold nulls.
absl::StatusOr<ParsedRows> WithoutBadRows(const std::shared_ptr<arrow::Schema>& schema, size_t rows,
                                          arrow::ArrayDataVector arrays, std::vector<RowFault> bad_rows,
                                          size_t max_bad_rows);

}  // namespace headrace::formats
