#include "formats/csv_splitter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/byte_marks.h"
#include "types/text_field.h"

namespace headrace::formats {
namespace {

struct Marks {
  uint64_t quotes;
  uint64_t delimiters;
  uint64_t feeds;
  uint64_t returns;
};

struct Scan {
  size_t rows_end = 0;  // Just after the first byte of the last line end outside quotes. Zero if none.
  bool quote_open = false;
};

// Fills in `field_ends`, `ascii` and `line_ends` for all of the text.
Scan FindFieldEnds(CsvText& text) {
  const size_t words = text.size / kWordBytes + 1;
  text.field_ends.resize(words);
  uint64_t* const field_ends = text.field_ends.data();
  const char* const data = text.data;
  const char delimiter = text.syntax.delimiter;
  const bool padded = text.syntax.padded;
  uint64_t line_count = 0;
  bool ascii = true;
  size_t rows_end = 0;
  // What the last byte of the word before was.
  uint64_t was_quoted = 0;  // All bits or none.
  uint64_t was_boundary = 1;
  uint64_t was_separator = 1;  // Or a space that follows one.
  uint64_t was_return = 0;
  for (size_t word = 0; word < words; ++word) {
    const ByteMarks bytes(data + word * kWordBytes);
    Marks marks{bytes.Equal('"'), bytes.Equal(delimiter), bytes.Equal('\n'), bytes.Equal('\r')};
    uint64_t separators = marks.delimiters | marks.feeds | marks.returns;
    if (padded) {
      // Adding the first bit of a run of spaces carries through all of it.
      const uint64_t spaces = bytes.Equal(' ');
      separators |= spaces & ~(spaces + (spaces & (separators << 1 | was_separator)));
      was_separator = separators >> 63;
    }
    uint64_t quoted = was_quoted;
    while (marks.quotes != 0) {
      // A quote may open after a separator, or after a closing quote, which is how one is doubled. Past the
      // first that opens elsewhere the parity is wrong, so drop that one and look again.
      quoted = RunningParity(marks.quotes) ^ was_quoted;
      const uint64_t stray = marks.quotes & quoted & ~((separators | marks.quotes) << 1 | was_boundary);
      if (stray == 0) break;
      marks.quotes ^= stray & -stray;
      quoted = was_quoted;
    }
    const uint64_t line_ends = marks.returns | (marks.feeds & ~(marks.returns << 1 | was_return));
    const uint64_t row_ends = line_ends & ~quoted;
    field_ends[word] = row_ends | (marks.delimiters & ~quoted);
    rows_end = row_ends != 0 ? word * kWordBytes + std::bit_width(row_ends) : rows_end;
    // Without -mpopcnt, counting is a call. Most words have one line end or none.
    line_count += (line_ends & (line_ends - 1)) == 0 ? line_ends != 0 : std::popcount(line_ends);
    ascii &= bytes.ascii();
    was_quoted = -(quoted >> 63);
    was_boundary = (separators | marks.quotes) >> 63;
    was_return = marks.returns >> 63;
  }
  text.ascii = ascii;
  text.line_ends = line_count;
  return {.rows_end = rows_end, .quote_open = was_quoted != 0};
}

void CutAt(CsvText& text, size_t size) {
  text.line_ends -= CountLineEnds({text.data + size, text.size - size});
  text.size = size;
  text.field_ends.resize(size / kWordBytes + 1);
  text.field_ends.back() &= (uint64_t{1} << size % kWordBytes) - 1;
}

}  // namespace

absl::StatusOr<CsvText> TakeRows(const Input& input, CsvSyntax syntax, size_t bytes, uint64_t first_line) {
  SequentialStream& stream = input.stream();
  for (bytes = std::min(bytes, kMaxRowBytes);; bytes = std::min(2 * bytes, kMaxRowBytes)) {
    CsvText text{.syntax = syntax, .first_line = first_line};
    HEADRACE_ASSIGN_OR_RETURN(text.buffer, input.Named(arrow::AllocateBuffer(bytes + 1 + 2 * kTextPadding)));
    text.data = text.buffer->mutable_data_as<char>();
    // One byte more shows whether a CR at the end is half of a CRLF.
    HEADRACE_ASSIGN_OR_RETURN(const size_t count, input.Named(stream.Read(bytes + 1, text.data)));
    const bool at_end = count <= bytes;
    text.size = std::min(count, bytes);
    const char following = at_end ? '\0' : text.data[bytes];
    std::memset(text.data + text.size, 0, 2 * kTextPadding);
    Scan scan = FindFieldEnds(text);
    text.data[text.size] = following;
    if (scan.rows_end > 0 && text.data[scan.rows_end - 1] == '\r' && text.data[scan.rows_end] == '\n') {
      ++scan.rows_end;
    }

    if (at_end) {
      if (scan.rows_end < text.size && !scan.quote_open) {
        text.data[text.size] = '\n';
        text.field_ends.back() |= uint64_t{1} << text.size % kWordBytes;
      }
      return text;
    }
    stream.Unread({text.data + scan.rows_end, count - scan.rows_end});
    if (scan.rows_end > 0) {
      text.size = std::max(text.size, scan.rows_end);
      CutAt(text, scan.rows_end);
      return text;
    }
    if (bytes == kMaxRowBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat(input.file().name, " line ", first_line, ": the row is longer than the limit of ",
                       ByteSize(kMaxRowBytes), scan.quote_open ? "; is a quote never closed?" : ""));
    }
  }
}

absl::StatusOr<CsvText> PeekRows(const Input& input, CsvSyntax syntax, size_t bytes, uint64_t first_line) {
  HEADRACE_ASSIGN_OR_RETURN(CsvText text, TakeRows(input, syntax, bytes, first_line));
  input.stream().Unread({text.data, text.size});
  return text;
}

uint64_t CountLineEnds(std::string_view text) {
  uint64_t count = 0;
  char previous = '\0';
  for (const char byte : text) {
    count += byte == '\r' || (byte == '\n' && previous != '\r');
    previous = byte;
  }
  return count;
}

}  // namespace headrace::formats
