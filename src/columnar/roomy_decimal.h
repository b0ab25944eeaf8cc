// The type for decimals whose source declares no digits.
#pragma once

#include <algorithm>

#include <arrow/type.h>

#include "types/logical_type.h"

namespace headrace {

// DECIMAL(38,18), or with `scale` digits after the point if those are more.
inline TypePtr RoomyDecimal(int scale = 0) {
  return arrow::decimal128(kMaxDecimalDigits, std::clamp(scale, 18, kMaxDecimalDigits));
}

}  // namespace headrace
