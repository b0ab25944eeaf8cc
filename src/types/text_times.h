// Dates and times from text, which is followed by kTextPadding readable bytes. ISO 8601 is the fast path.
// `per_second` is the unit of the result, from 1 to 10^9; a value with finer digits than that is refused.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "types/text_field.h"

namespace headrace {

// As days since 1970. See types/text_dates.h for the spellings.
bool ParseDate(std::string_view text, const TextStyle& style, int32_t& days);

// H:MM[:SS[.F]][ AM]
bool ParseTime(std::string_view text, const TextStyle& style, int64_t per_second, int64_t& value);

// A date, then perhaps a space or T and a time, then perhaps Z, UTC, GMT or an offset. `with_zone` is
// true for a TIMESTAMPTZ. See TextStyle::zone for text that disagrees with it.
bool ParseTimestamp(std::string_view text, const TextStyle& style, int64_t per_second, bool with_zone,
                    int64_t& value);

// The text of a time or timestamp without the decimals of a second that are finer than `per_second`, and
// followed by kTextPadding zeros.
[[gnu::noinline]] std::string TruncateTimeText(std::string_view text, int64_t per_second);

// Laid out as in Arrow.
struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t nanoseconds = 0;
};

// Whole numbers with their units, and perhaps a time, as DuckDB and PostgreSQL print intervals and as users
// type them: "1 year 2 mons -3 days 04:05:06.5", "2 weeks" or "36h". Needs no padding.
bool ParseInterval(std::string_view text, Interval& value);

}  // namespace headrace
