// Splits whole CSV rows into fields, and parses those. This is the part of decoding CSV that runs in
// parallel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/dialect.h"
#include "formats/decoder.h"

namespace headrace::formats {

// A run of whole rows. Its buffer has two halves. The first holds the text, which never changes, so that a
// bad row can be shown as it was. A value with doubled quotes or escapes is written without them to the
// second half, at the same offset as its field.
struct CsvText {
  std::string_view view() const { return {data, size}; }
  size_t second_half() const { return size + 2 * kTextPadding; }

  std::shared_ptr<arrow::Buffer> buffer;
  char* data = nullptr;
  size_t size = 0;
  // A bit for each byte that ends a field: the first of a delimiter or a row end, outside quotes. A last row
  // without a row end gets a bit at `size`, unless its quote is still open.
  std::vector<uint64_t> field_ends;
  bool ascii = false;    // If true, it need not be checked for UTF-8.
  bool is_last = false;  // Of its input.
  // With a CsvSyntax::row_end, a line is a row. Without one, line ends inside quotes count too.
  uint64_t first_line = 1;
  uint64_t lines = 0;
};

std::unique_ptr<Block> MakeCsvBlock(Origin origin, std::shared_ptr<const Mapping> mapping,
                                    std::shared_ptr<const CsvDialect> dialect, const DecodeLimits& limits,
                                    CsvText text);

// The cause for a row that is over the limit.
std::string RowTooLong(size_t max_row_bytes, bool quote_open);

bool IsUtf8(std::string_view text);

struct CsvLine {
  std::vector<std::string> fields;
  size_t begin = 0;  // Offsets in the text. The end is after the row end.
  size_t end = 0;
  size_t text_size = 0;  // Without the row end.
  bool well_quoted = true;
  bool has_padding = false;  // Only if the syntax allows it.
};

// For sniffing, when the number of fields is not known yet. Returns the first `count` rows that are no
// comment and hold more than delimiters and spaces, each cut off after `max_fields`.
std::vector<CsvLine> FirstLines(const CsvText& text, const CsvSyntax& syntax, size_t count,
                                size_t max_fields);

}  // namespace headrace::formats
