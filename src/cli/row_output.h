// The formats in which `headrace scan` prints rows.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

namespace headrace::cli {

using ByteOutput = std::function<absl::Status(std::string_view)>;

// With a header. NULL is an empty field, and the empty string is "".
absl::Status WriteCsv(arrow::RecordBatchReader& rows, const ByteOutput& output);

absl::Status WriteJsonLines(arrow::RecordBatchReader& rows, const ByteOutput& output);

absl::Status WriteParquet(arrow::RecordBatchReader& rows, const ByteOutput& output);

// For people: the first rows, aligned, with long values cut short.
absl::Status WriteTable(arrow::RecordBatchReader& rows, uint64_t total_rows, const ByteOutput& output);

}  // namespace headrace::cli
