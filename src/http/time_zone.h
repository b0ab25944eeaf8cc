// The value of the header "timezone".
#pragma once

#include <string_view>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace headrace::http {

// A name such as Europe/Berlin, or an offset such as +08:00.
absl::StatusOr<absl::TimeZone> ParseZone(std::string_view value);

}  // namespace headrace::http
