// Places in PostgreSQL's write-ahead log (WAL).
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

namespace headrace::replication {

// A log sequence number: a byte offset in the WAL. A transaction's LSN is where its commit record begins.
using Lsn = uint64_t;
inline constexpr Lsn kEndOfTime = std::numeric_limits<Lsn>::max();

using Oid = uint32_t;  // PostgreSQL's id of a table or a type.

// As PostgreSQL prints it, such as 0/16B3748.
inline std::string FormatLsn(Lsn lsn) { return absl::StrFormat("%X/%X", lsn >> 32, lsn & 0xffffffff); }

inline std::optional<Lsn> ParseLsn(std::string_view text) {
  const size_t slash = text.find('/');
  uint32_t high = 0;
  uint32_t low = 0;
  if (slash == std::string_view::npos || !absl::SimpleHexAtoi(text.substr(0, slash), &high) ||
      !absl::SimpleHexAtoi(text.substr(slash + 1), &low)) {
    return std::nullopt;
  }
  return Lsn{high} << 32 | low;
}

}  // namespace headrace::replication
