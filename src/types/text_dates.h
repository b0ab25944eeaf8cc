// Dates as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "types/text_field.h"

namespace headrace {

// Takes a date from the front of `text`, or leaves the text as it is. Without a format in `style`, that is
// 2025/3/4, 4 Mar 2025, 04-Mar-2025 or March 4, 2025, each perhaps after a weekday; and 03/04/2025, with
// slashes, points or hyphens, if the style gives the order.
[[gnu::noinline]] bool TakeAnyDate(std::string_view& text, const TextStyle& style, int32_t& days);

// The value for TextStyle::date_format of a pattern such as %d/%m/%Y or DD/MM/YYYY, which has one day, one
// month and one year. A time of day in the pattern is dropped, since times are read without one.
std::optional<std::string> ParseDateFormat(std::string_view pattern);

}  // namespace headrace
