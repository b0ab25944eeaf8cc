// Tells a header from a title and from a row. Taking a row for the header would lose it, and taking the
// header for a row would invent one. So where the lines do not show which it is, these return an error that
// names the option to pass.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "formats/csv/block.h"
#include "formats/sniff/read_options.h"

namespace headrace::formats {

bool IsBlankField(const std::string& field);

// How many of the first `lines` are a title, a note or a row of group names above the header. Most of the
// lines have `width` fields. The caller adds the file and the line to an error.
absl::StatusOr<size_t> CountTitleLines(std::span<const CsvLine> lines, size_t width,
                                       const ReadOptions& options);

// Whether the lines that start with # at the top, but for the first `titles`, look like comments and not like
// a header or rows.
bool StartsWithComments(std::span<const CsvLine> lines, size_t width, size_t titles);

// Whether the first of `lines` names the columns.
absl::StatusOr<bool> IsHeader(std::span<const CsvLine> lines, const ReadOptions& options);

}  // namespace headrace::formats
