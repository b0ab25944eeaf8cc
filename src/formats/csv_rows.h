// Whole CSV rows, split into fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv_splitter.h"
#include "formats/text_field.h"

namespace headrace::formats {

// Why a row cannot be read, whatever the types of its columns.
struct CsvFault {
  uint64_t line = 0;
  std::optional<size_t> column;
  std::string what;
};

// The rows of `text` up to the first that is malformed. Quotes are removed in place. Blank lines are skipped,
// unless there is only one column: then each is a row.
class CsvRows {
 public:
  CsvRows(CsvText& text, size_t columns);

  size_t size() const { return rows_; }
  TextColumn Column(size_t index, std::string_view null) const;
  // Of the row after the last.
  const std::optional<CsvFault>& fault() const { return fault_; }

  uint64_t LineOf(size_t offset) const;

 private:
  void Split(CsvText& text);
  void CheckEncoding();

  const CsvText& text_;
  const size_t columns_;
  const size_t capacity_;
  std::unique_ptr<TextField[]> fields_;  // Column by column, `capacity_` each.
  size_t rows_ = 0;
  std::optional<CsvFault> fault_;
};

struct CsvLine {
  std::vector<std::string> fields;
  size_t begin = 0;  // Offsets in the text. The end is that of the line end.
  size_t end = 0;
  bool well_quoted = true;
};

// The slow way, for rows whose width is not known yet: the first `count` that are not blank, each cut off
// after `max_fields`.
std::vector<CsvLine> FirstLines(const CsvText& text, size_t count, size_t max_fields);

}  // namespace headrace::formats
