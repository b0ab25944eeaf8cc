// Values that are still text.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/time/time.h>

namespace headrace::formats {

// Parsers read and copy in whole words, so this many bytes after any field must be readable.
inline constexpr size_t kTextPadding = 64;

// A place in a block's text. Its members have no defaults, so that an array of them costs nothing to make.
struct TextField {
  uint32_t begin;
  uint32_t size : 31;
  uint32_t quoted : 1;
};

enum class DateOrder : uint8_t { kUnknown, kDayFirst, kMonthFirst };

// A value for TextStyle::decimal: a point, and only such separators as cannot be taken for a decimal mark.
inline constexpr char kOpenDecimalMark = '?';

// How a column's values are spelled. By default, only in ways that cannot be misread.
struct TextStyle {
  // For a type that was guessed from the data: refuses what the type would not give back, such as leading
  // zeros, a plus sign, or more digits than it holds.
  bool exact = false;
  // \N is NULL, and in any column but one of strings so are words such as NULL and NA.
  bool null_words = false;
  // The decimal mark, '.' or ','; thousands may then be separated. Zero: a point, and no separators.
  char decimal = 0;
  DateOrder date_order = DateOrder::kUnknown;  // Of 03/04/2025.
  std::string date_format;                     // From ParseDateFormat. If set, it overrides `date_order`.
  // Where times without a zone are meant, and to where those with one are moved for a column without zones.
  // Unset: the former are UTC, and the latter do not fit.
  std::optional<absl::TimeZone> zone;
};

struct TextColumn {
  const char* text = nullptr;
  std::span<const TextField> fields;
  // How an unquoted field spells NULL. In any column but one of strings, an empty field is NULL too.
  std::string_view null;
  const TextStyle* style = nullptr;  // Null for the default.

  std::string_view Value(const TextField& field) const { return {text + field.begin, field.size}; }
  bool IsNull(const TextField& field) const {
    return field.size == null.size() && !field.quoted && Value(field) == null;
  }
};

inline uint64_t LoadLittleEndian(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return std::endian::native == std::endian::little ? word : __builtin_bswap64(word);
}

}  // namespace headrace::formats
