#include "types/time_zone.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace headrace {

// Abseil would open any path, and remember every name and offset that it was ever asked for.
std::optional<absl::TimeZone> ZoneNamed(std::string_view name) {
  if (absl::EqualsIgnoreCase(name, "UTC")) return absl::UTCTimeZone();
  if (name.starts_with('+') || name.starts_with('-')) {
    absl::Time midnight;
    if (!absl::ParseTime("%Ez", name, &midnight, nullptr)) return std::nullopt;
    const auto east = static_cast<int>(-absl::ToUnixSeconds(midnight));
    if (std::abs(east) >= 15 * 3600 || east % 900 != 0) return std::nullopt;
    return absl::FixedTimeZone(east);
  }
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/_+-", c); };
  if (name.starts_with('/') || absl::StrContains(name, "//") || !std::ranges::all_of(name, plain))
    return std::nullopt;
  const char* const set = std::getenv("TZDIR");
  const std::filesystem::path folder = set != nullptr && *set != '\0' ? set : "/usr/share/zoneinfo";
  std::error_code missing;
  absl::TimeZone zone;
  if (std::filesystem::is_regular_file(folder / name, missing) && absl::LoadTimeZone(name, &zone))
    return zone;
  return std::nullopt;
}

}  // namespace headrace
