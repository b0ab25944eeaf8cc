#include "http/time_zone.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "base/text.h"
#include "headrace/load.h"

namespace headrace::http {
namespace {

// Abseil would open any path, and remember every name that it was ever asked for.
std::optional<absl::TimeZone> FindZone(std::string_view name) {
  if (absl::EqualsIgnoreCase(name, "UTC")) return absl::UTCTimeZone();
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

}  // namespace

absl::StatusOr<absl::TimeZone> ParseZone(std::string_view value) {
  int hours = 0;
  int minutes = 0;
  const auto digits = [&](size_t at) {
    return absl::ascii_isdigit(value[at]) && absl::ascii_isdigit(value[at + 1]);
  };
  if (value.size() == 6 && (value[0] == '+' || value[0] == '-') && digits(1) && value[3] == ':' &&
      digits(4) && absl::SimpleAtoi(value.substr(1, 2), &hours) &&
      absl::SimpleAtoi(value.substr(4), &minutes) && hours <= 14 && minutes < 60 && minutes % 15 == 0) {
    return absl::FixedTimeZone((value[0] == '-' ? -60 : 60) * (hours * 60 + minutes));
  }
  if (const std::optional<absl::TimeZone> zone = FindZone(value)) {
    return *zone;
  }
  return RefusedError(Quoted(value) +
                      " is neither a zone such as Europe/Berlin nor an offset such as +08:00");
}

}  // namespace headrace::http
