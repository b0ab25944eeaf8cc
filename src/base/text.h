// Spelling values in messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

// `text` with control characters and malformed UTF-8 escaped, so that it is safe in a log line or on a
// terminal.
std::string Printable(std::string_view text);

// Printable, in double quotes, and cut short with "..." after `limit` bytes.
std::string Quoted(std::string_view text, size_t limit = 120);

// Such as "1 row" or "6,300,000 rows".
std::string CountOf(uint64_t count, std::string_view noun);

// Such as "512 bytes" or "1.5 MiB".
std::string ByteSize(uint64_t bytes);

}  // namespace headrace
