// What the decoders of this folder share: how they read bytes, and how they fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <parquet/exception.h>

#include "base/raw_bytes.h"

namespace headrace::pages {

// The decoders load and copy whole words. So this many bytes follow every buffer that they read or write.
inline constexpr size_t kSlack = 128;

// Throws, as Arrow's Parquet code does. RowGroupReader turns both into a status.
[[noreturn, gnu::noinline]] inline void Fail(const char* why) { throw parquet::ParquetException(why); }

[[gnu::always_inline]] inline void Require(bool condition, const char* otherwise) {
  if (!condition) Fail(otherwise);
}

[[gnu::always_inline]] inline std::string_view TakeBytes(std::string_view& bytes, uint64_t count) {
  Require(count <= bytes.size(), "a page is cut short");
  const std::string_view taken(bytes.begin(), bytes.begin() + count);
  bytes.remove_prefix(count);
  return taken;
}

inline uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    Require(shift < 64, "a page has a number that is too long");
    const auto byte = static_cast<uint8_t>(TakeBytes(bytes, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
}

// A signed number, in two's complement.
inline uint64_t TakeZigzag(std::string_view& bytes) {
  const uint64_t value = TakeVarint(bytes);
  return value >> 1 ^ -(value & 1);
}

}  // namespace headrace::pages
