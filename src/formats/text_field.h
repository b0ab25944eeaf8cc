// Values that are still text.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace headrace::formats {

// Parsers read and copy in whole words, so this many bytes after any field must be readable.
inline constexpr size_t kTextPadding = 64;

// A place in a block's text. Its members have no defaults, so that an array of them costs nothing to make.
struct TextField {
  uint32_t begin;
  uint32_t size : 31;
  uint32_t quoted : 1;
};

struct TextColumn {
  const char* text = nullptr;
  std::span<const TextField> fields;
  // How an unquoted field spells NULL. In any column but one of strings, an empty field is NULL too.
  std::string_view null;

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
