// Arrow's errors as Abseil's.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <arrow/result.h>
#include <arrow/status.h>

namespace headrace {

// Errors that blame the data become InvalidArgument, and so count as a refusal.
absl::Status FromArrow(const arrow::Status& status);

template <typename T>
absl::StatusOr<T> FromArrow(arrow::Result<T> result) {
  if (!result.ok()) return FromArrow(result.status());
  return result.MoveValueUnsafe();
}

}  // namespace headrace
