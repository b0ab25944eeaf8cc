// Splitting text into rows and fields, in Stream Load's dialect of CSV.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "types/text_field.h"

namespace headrace::http {

inline constexpr std::string_view kCsvNull = "\\N";

struct Dialect {
  // Refuses one in which a text could be read in two ways.
  absl::Status Check() const;

  std::string separator = "\t";
  std::string row_end = "\n";  // If it is this default, a carriage return before it belongs to it.
  std::optional<char> enclose;
  // Makes plain text of the separator, row end, enclose or escape after it. Before anything else it is itself
  // plain text.
  std::optional<char> escape;
  bool trim_space = false;
};

// Takes rows from the front of a text, and copies their values out without quotes and escapes. Where the text
// is cut makes no difference to the rows.
class CsvFields {
 public:
  enum class Row {
    kWhole,
    kTextAfterQuote,  // Whole too, but a field goes on after its closing quote.
    kIncomplete,      // Nothing was taken: the row may go on in text that is still to come.
    kUnclosedQuote,   // Nothing was taken: the body ends inside quotes.
  };

  // `last` says that nothing follows `text`, which is below 2 GiB. Both references must outlive this.
  CsvFields(const Dialect& dialect, std::string_view text, bool last);

  // Only while text is left. Keeps the row's first `max_fields` fields.
  Row Next(size_t max_fields);

  // Of the row that was just taken.
  const std::vector<TextField>& fields() const { return fields_; }
  size_t field_count() const { return field_count_; }
  std::string_view raw() const { return raw_; }

  // What the fields of all rows point into, with kTextPadding behind it.
  std::string_view values() const { return {values_.get(), static_cast<size_t>(out_ - values_.get())}; }
  size_t taken() const { return row_ - text_.data(); }

 private:
  enum class Stop { kSeparator, kRowEnd, kTextEnd };

  bool Sees(const char* at, std::string_view word) const;
  size_t RowEndAt(const char* at) const;
  bool CopyEscaped();
  bool CopyEnclosed();
  Stop CopyPlain();

  const Dialect& dialect_;
  const std::string_view text_;
  const bool last_;
  const bool crlf_;
  std::array<bool, 256> special_{};  // The bytes at which plain text may end.
  std::unique_ptr<char[]> values_;
  const char* row_;  // The start of the next row.
  const char* in_;
  const char* const end_;
  const char* stop_ = nullptr;  // Where the last field's separator or row end began.
  char* out_;
  char* escaped_end_ = nullptr;  // Just after the last value byte that was escaped.
  std::vector<TextField> fields_;
  size_t field_count_ = 0;
  std::string_view raw_;
};

}  // namespace headrace::http
