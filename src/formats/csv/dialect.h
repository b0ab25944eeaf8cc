// How a CSV input is written. For a file, sniff/ works this out; for an HTTP body, the headers say it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

namespace headrace::formats {

inline constexpr size_t kMaxDelimiterBytes = 50;

struct CsvSyntax {
  // Refuses a syntax in which a text could be read in two ways.
  absl::Status Check() const;

  // The size of the row end with which `text` starts, or zero. A row end takes precedence over a delimiter,
  // since it may start with one, as "|\n" does.
  size_t RowEndSize(std::string_view text) const {
    if (!row_end.empty()) return text.starts_with(row_end) ? row_end.size() : 0;
    if (text.starts_with("\r\n")) return 2;
    return text.starts_with('\n') || text.starts_with('\r') ? 1 : 0;
  }
  // If `text` starts with an escape, the size of what it escapes. Otherwise zero.
  size_t EscapedSize(std::string_view text) const;
  // The number of row ends in `text`, whether or not they are quoted.
  uint64_t CountLines(std::string_view text) const;
  // Whether fields can be found by comparing single ASCII bytes, which is several times faster.
  bool IsSimple() const;

  std::string delimiter = ",";
  // Empty: LF, CRLF or CR. "\n": LF or CRLF, so that a lone CR is text. Anything else: just that.
  std::string row_end;
  // Opens only at the start of a field, and is text elsewhere. Inside quotes, a doubled one is one.
  std::optional<char> quote = '"';
  // Makes text of a delimiter, row end, quote or escape after it. Before anything else it is text itself.
  std::optional<char> escape;
  bool padded = false;  // Spaces around a field, outside its quotes, are no part of it.

  // Only files have these.
  bool space_runs = false;  // With `padded` and a space for `delimiter`: any run of spaces is one delimiter.
  // After the escape, n is a line feed, t a tab and so on, as PostgreSQL and MySQL write them.
  bool control_escapes = false;
  std::optional<char> comment;  // A line that starts with this is skipped, whatever quotes it has.
};

// Where files and Stream Load read the same syntax differently.
enum class CsvRules : uint8_t {
  // A row of nothing but delimiters and spaces is skipped, as spreadsheets write them. A malformed row of
  // several lines fails the load, since a stray quote may have swallowed good rows.
  kFile,
  // Only an empty row is skipped, and any malformed row is a bad row. The body may start with a byte order
  // mark. Messages name headers, not command-line options.
  kStreamLoad,
};

struct CsvDialect {
  CsvSyntax syntax;
  CsvRules rules = CsvRules::kFile;
  std::string null;  // The unquoted text that stands for NULL.
  std::vector<std::string> more_nulls;
  bool trims_quotes = false;  // Drops double quotes around a field that `syntax` does not count as quoted.
  // As it is written, or empty. A row that repeats it is skipped, as where files were joined.
  std::string header;
  bool doubts_quotes = false;  // The user has not said that the file has quotes, and it may well have none.
  size_t width = 0;            // The number of fields in a row.
  // The names of the columns, which may be empty or repeated, and the field of each. Other fields must be
  // blank. If there are no `fields`, every field is a column.
  std::vector<std::string> names;
  std::vector<size_t> fields;
  uint64_t first_line = 1;  // The number of the line at which the decoder starts.
  uint64_t skip_rows = 0;   // Rows to pass over. It needs a `syntax.row_end`.
};

// Reads the value of an option such as a delimiter: as it stands, but for \t, \n, \r, and \x before pairs of
// hexadecimal digits.
absl::Status ParseDelimiterOption(std::string_view value, std::string& bytes);
// The same for a quote or an escape, which is a single byte.
absl::Status ParseByteOption(std::string_view value, std::optional<char>& byte);

}  // namespace headrace::formats
