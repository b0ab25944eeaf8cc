// Time zones, as users name them.
#pragma once

#include <optional>
#include <string_view>

#include <absl/time/time.h>

namespace headrace {

// A name from the system's zone files such as Europe/Berlin, or an offset in quarter hours such as +08:00.
std::optional<absl::TimeZone> ZoneNamed(std::string_view name);

}  // namespace headrace
