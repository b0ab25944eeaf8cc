// Text that reads as a number, but says more than the number does.
#pragma once

#include <arrow/status.h>

#include "types/logical_type.h"

namespace headrace {

// `cast` is what CastExactly has made of `source`. If that turned text into numbers, fails with the first
// value that had leading zeros, such as "007", or more digits than a FLOAT or DOUBLE keeps.
arrow::Status CheckNoDigitIsLost(const ArrayPtr& source, const arrow::Array& cast);

}  // namespace headrace
