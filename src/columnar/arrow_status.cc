#include "columnar/arrow_status.h"

#include <string>

namespace headrace {

absl::Status FromArrow(const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  std::string message = status.message().empty() ? status.CodeAsString() : status.message();
  if (status.detail()) message += " (" + status.detail()->ToString() + ")";
  switch (status.code()) {
    case arrow::StatusCode::Invalid:
    case arrow::StatusCode::TypeError:
    case arrow::StatusCode::IndexError:
    case arrow::StatusCode::KeyError:
    case arrow::StatusCode::SerializationError:
      return absl::InvalidArgumentError(message);
    case arrow::StatusCode::OutOfMemory:
    case arrow::StatusCode::CapacityError:
      return absl::ResourceExhaustedError(message);
    case arrow::StatusCode::NotImplemented:
      return absl::UnimplementedError(message);
    case arrow::StatusCode::Cancelled:
      return absl::CancelledError(message);
    default:
      return absl::InternalError(message);
  }
}

}  // namespace headrace
