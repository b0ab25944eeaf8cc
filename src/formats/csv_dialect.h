// How a CSV file is written: what the user said, and what its first lines show.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "formats/csv_splitter.h"
#include "formats/read_options.h"

namespace headrace::formats {

struct CsvDialect {
  CsvSyntax syntax;
  std::string null;
  size_t width = 0;  // The fields of each row. Zero if the file has nothing but blank lines.
  // The columns, whose names may be empty or repeated, and the field of each. The other fields have no name
  // and must be empty.
  std::vector<std::string> names;
  std::vector<size_t> fields;
  uint64_t header_line = 0;  // Zero if there is none.
  uint64_t first_line = 1;   // Of the rows.
};

// Reads what comes before the first row.
absl::StatusOr<CsvDialect> ReadCsvHead(const Input& input, const ReadOptions& options);

}  // namespace headrace::formats
