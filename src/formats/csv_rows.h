// Whole CSV rows, split into fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/csv_splitter.h"
#include "types/text_field.h"

namespace headrace::formats {

// Why a row cannot be read, whatever the types of its columns.
struct CsvFault {
  size_t offset = 0;  // In the text: of the field, or else of the row.
  std::optional<size_t> column;
  std::string value;
  std::string what;
  size_t row_begin = 0;
  size_t row_end = 0;
  bool fatal = false;  // It may have swallowed other rows, so it cannot count as one.
};

// The well-formed rows of `text`, up to a fatal fault or the first past `max_faults`. Quotes are removed in
// place. Lines of nothing but delimiters and spaces are skipped, unless there is only one column: then each
// is a row.
class CsvRows {
 public:
  CsvRows(CsvText& text, size_t columns, size_t max_faults);

  size_t size() const { return rows_; }
  TextColumn Column(size_t index, std::string_view null, const TextStyle* style) const;
  // In no order.
  const std::vector<CsvFault>& faults() const { return faults_; }

  // Makes a fault of each row in which `is_bad` holds for this column's field.
  void Refuse(size_t column, const std::function<bool(std::string_view)>& is_bad, std::string_view why);

  // Offsets in the text, without the line end.
  std::pair<size_t, size_t> Extent(size_t row) const;
  // Quickest for rising offsets.
  uint64_t LineOf(size_t offset);

 private:
  template <bool kPadded>
  void Split(CsvText& text, size_t max_faults);

  const CsvText& text_;
  const size_t columns_;
  const size_t capacity_;
  std::unique_ptr<TextField[]> fields_;  // Column by column, `capacity_` each.
  size_t rows_ = 0;
  std::vector<CsvFault> faults_;
  size_t counted_ = 0;  // The offset up to which `counted_lines_` goes.
  uint64_t counted_lines_ = 0;
};

struct CsvLine {
  std::vector<std::string> fields;
  size_t begin = 0;  // Offsets in the text. The end is that of the line end.
  size_t end = 0;
  bool well_quoted = true;
  bool has_padding = false;  // Only if the syntax allows it.
};

// The slow way, for rows whose width is not known yet: the first `count` that hold more than delimiters and
// spaces, each cut off after `max_fields`.
std::vector<CsvLine> FirstLines(const CsvText& text, size_t count, size_t max_fields);

}  // namespace headrace::formats
