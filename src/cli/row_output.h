// The formats in which `headrace scan` prints rows.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

namespace headrace::cli {

using ByteOutput = std::function<absl::Status(std::string_view)>;

// With a header. NULL is an empty field, and the empty string is "". `for_spreadsheet` puts an apostrophe
// before text that would be run as a formula.
absl::Status WriteCsv(arrow::RecordBatchReader& rows, const ByteOutput& output, bool for_spreadsheet = false);

// In quotes if it could be misread without.
void AppendCsvField(std::string_view field, std::string& text);

// Whole lines, with every control character but the line feed escaped.
std::string ForTerminal(std::string_view lines);

absl::Status WriteJsonLines(arrow::RecordBatchReader& rows, const ByteOutput& output);

absl::Status WriteParquet(arrow::RecordBatchReader& rows, const ByteOutput& output);

// For people: the first rows, aligned, with long values cut short. `more` tells how to see the rest.
absl::Status WriteTable(arrow::RecordBatchReader& rows, uint64_t total_rows, const ByteOutput& output,
                        std::string_view more = "; --format csv prints all");

}  // namespace headrace::cli
