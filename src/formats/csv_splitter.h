// Cuts CSV into runs of whole rows. This is the only part of reading CSV that is serial.
//
// A line ends with LF, CRLF or CR. A quote opens only at the start of a field; elsewhere it is a character.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/input.h"

namespace headrace::formats {

inline constexpr size_t kMaxRowBytes = size_t{16} << 20;

struct CsvSyntax {
  char delimiter = ',';
  bool padded = false;  // Spaces around a field, and so before its quote, are no part of it.
};

struct CsvText {
  std::shared_ptr<arrow::Buffer> buffer;
  char* data = nullptr;  // Followed by at least kTextPadding readable bytes.
  size_t size = 0;       // Zero at the end of the input.
  // A bit for each byte that ends a field: a delimiter, or the first byte of a line end, outside quotes. A
  // last row without a line end is given one at `size`, unless its quote is still open.
  std::vector<uint64_t> field_ends;
  CsvSyntax syntax;
  bool ascii = false;       // If true, it need not be checked for UTF-8.
  uint64_t first_line = 1;  // In its file.
  uint64_t line_ends = 0;   // Quoted ones too.
};

// Takes as many whole rows as fit in `bytes`, or more bytes if one row needs them.
absl::StatusOr<CsvText> TakeRows(const Input& input, CsvSyntax syntax, size_t bytes, uint64_t first_line);

// The same, but the rows stay unread.
absl::StatusOr<CsvText> PeekRows(const Input& input, CsvSyntax syntax, size_t bytes, uint64_t first_line);

uint64_t CountLineEnds(std::string_view text);

}  // namespace headrace::formats
