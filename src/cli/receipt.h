// Formatting a receipt for output.
#pragma once

#include <string>
#include <string_view>

#include "headrace/load.h"

namespace headrace::cli {

// Such as `1,200 rows, snapshot 7`.
std::string Summary(const Receipt& receipt);

// The members "label", "rows", "bytes" and "snapshot" of a JSON object, without its braces.
std::string JsonMembers(const Receipt& receipt);

// Refuses a label that is empty, as an unset shell variable would leave it, or that JSON could not give back.
absl::Status CheckLabel(std::string_view label);

}  // namespace headrace::cli
