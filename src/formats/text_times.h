// ISO 8601 dates and times from text, which is followed by kTextPadding readable bytes. `per_second` is the
// unit of the result, from 1 to 10^9; a value with finer digits than that is refused.
#pragma once

#include <cstdint>
#include <string_view>

namespace headrace::formats {

// YYYY-MM-DD, as days since 1970.
bool ParseDate(std::string_view text, int32_t& days);

// HH:MM[:SS[.F]]
bool ParseTime(std::string_view text, int64_t per_second, int64_t& value);

// A date, then perhaps a space or T and a time, then perhaps Z, UTC or an offset, which sets `zoned`.
bool ParseTimestamp(std::string_view text, int64_t per_second, int64_t& value, bool& zoned);

}  // namespace headrace::formats
