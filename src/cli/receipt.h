// Formatting a receipt for output.
#pragma once

#include <string>
#include <string_view>

#include "cli/json_line.h"
#include "headrace/load.h"

namespace headrace::cli {

// Such as `1,200 rows, snapshot 7`.
std::string Summary(const Receipt& receipt);

// Adds its label, rows, bytes and snapshot.
JsonLine& AddReceipt(const Receipt& receipt, JsonLine& line);

// Refuses a label that is empty, as an unset shell variable would leave it, or that JSON could not give back.
absl::Status CheckLabel(std::string_view label);

}  // namespace headrace::cli
