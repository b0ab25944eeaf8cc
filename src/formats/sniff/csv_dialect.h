// Guesses how a CSV file is written, from what the user said and from its first lines.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "formats/csv/dialect.h"
#include "formats/sniff/read_options.h"
#include "io/input.h"

namespace headrace::formats {

struct CsvHead {
  CsvDialect dialect;        // Its width is zero if the file has nothing but blank lines.
  uint64_t header_line = 0;  // Zero if there is no header.
};

// Consumes what comes before the first row: a byte order mark, titles and the header.
absl::StatusOr<CsvHead> ReadCsvHead(const io::Input& input, const ReadOptions& options);

}  // namespace headrace::formats
