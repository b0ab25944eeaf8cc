// The input of the parser: a column of values that are still text, and how they are spelled.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "base/raw_bytes.h"

namespace headrace {

// Parsers read and copy in whole words, so this many bytes after any field must be readable.
inline constexpr size_t kTextPadding = 64;

// Where one value lies in a column's text. The members have no defaults, so that an array of fields costs
// nothing to make.
struct TextField {
  uint32_t begin;
  uint32_t size : 31;
  uint32_t quoted : 1;
};

enum class DateOrder : uint8_t { kUnknown, kDayFirst, kMonthFirst };

// The value of TextStyle::decimal while a file has not shown its decimal mark. The mark is then a point, and
// thousands may be separated by a space or an apostrophe, but not by a comma.
inline constexpr char kOpenDecimalMark = '?';

// How a column's values are spelled. By default, only in ways that cannot be misread.
struct TextStyle {
  // Set if the type was guessed from the data. The parser then refuses text that the value would not print
  // as again, such as leading zeros, a plus sign or too many digits, so that the guess loses nothing.
  bool exact = false;
  // Refuses an integer such as 02134, as `exact` does, but takes any other spelling.
  bool leading_zeros_matter = false;
  // Drops the decimals of a second that the type does not keep, where the value would otherwise be refused.
  bool truncate_times = false;
  // Set for text from a lake's catalog. DuckDB stores two things there that a load may not send: the time
  // 24:00:00, and JSON with NaN or a trailing comma.
  bool stored = false;
  // \N is NULL, and in any column but one of strings so are words such as NULL and NA.
  bool null_words = false;
  // The decimal mark, '.' or ','; thousands may then be separated. Zero: a point, and no separators.
  char decimal = 0;
  DateOrder date_order = DateOrder::kUnknown;  // Of 03/04/2025.
  std::string date_format;                     // From ParseDateFormat. If set, it overrides `date_order`.
  // A TIMESTAMPTZ whose text names no zone is a time in this zone, or in UTC if this is unset. A TIMESTAMP
  // whose text names a zone is moved to this zone, or refused if this is unset.
  std::optional<absl::TimeZone> zone;
};

struct TextColumn {
  const char* text = nullptr;
  std::span<const TextField> fields;
  // How an unquoted field spells NULL. In any column but one of strings, an empty field is NULL too.
  std::string_view null;
  const TextStyle* style = nullptr;         // Null for the default.
  std::span<const std::string> more_nulls;  // Further spellings like `null`.

  std::string_view Value(const TextField& field) const { return {text + field.begin, field.size}; }
  [[gnu::always_inline]] bool IsNull(const TextField& field) const {
    if (field.size == null.size() && !field.quoted && (null.empty() || Value(field) == null)) return true;
    return !more_nulls.empty() && !field.quoted && IsAmongMoreNulls(field);
  }
  [[gnu::noinline]] bool IsAmongMoreNulls(TextField field) const {
    return std::ranges::count(more_nulls, Value(field)) > 0;
  }
};

}  // namespace headrace
