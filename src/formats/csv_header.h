// Telling a header from a title and from a row. To take a row for the header loses it, and to take the header
// for a row invents one, so where the lines do not show which, these ask.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "formats/csv_rows.h"
#include "formats/read_options.h"

namespace headrace::formats {

bool IsBlankField(const std::string& field);

// How many of the first `lines` are a title, a note or a row of group names above the header. Most of the
// lines have `width` fields. An error has no place.
absl::StatusOr<size_t> CountTitleLines(std::span<const CsvLine> lines, size_t width,
                                       const ReadOptions& options);

// Whether the first of `lines` names the columns.
absl::StatusOr<bool> IsHeader(std::span<const CsvLine> lines, const ReadOptions& options);

}  // namespace headrace::formats
