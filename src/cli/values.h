// Reading the values of options. Each error is a WrongCall that names `option`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace headrace::cli {

// From `min` to `max`, both included.
absl::StatusOr<int64_t> ParseInteger(std::string_view option, std::string_view text, int64_t min,
                                     int64_t max = INT64_MAX);

// Bytes, from such as "128MB" or "1.5GiB". Both spellings count in powers of 1,024.
absl::StatusOr<uint64_t> ParseSize(std::string_view option, std::string_view text, uint64_t min = 0);

// A time such as "0", "30s", "1h30m" or "7d".
absl::StatusOr<absl::Duration> ParseAge(std::string_view option, std::string_view text);
// The same, but not 0.
absl::StatusOr<absl::Duration> ParseTime(std::string_view option, std::string_view text);

// Names between commas, each perhaps in double quotes. A name may be empty.
std::vector<std::string> SplitNames(std::string_view text);

// The same for names such as a."b.c", which keep their quotes.
std::vector<std::string> SplitTableNames(std::string_view text);

// Unset if the environment variable is missing or empty.
std::optional<std::string> EnvironmentValue(const char* name);

// HOST:PORT.
absl::Status CheckAddress(std::string_view option, std::string_view text);

}  // namespace headrace::cli
