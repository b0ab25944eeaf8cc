// Finding characters in 64 bytes at once, as a bit for each byte.
#pragma once

#include <cstddef>
#include <cstdint>

#include "types/text_field.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace headrace::formats {

inline constexpr size_t kWordBytes = 64;

class ByteMarks {
 public:
  explicit ByteMarks(const char* bytes) : bytes_(bytes) {}

  // The bytes that are `wanted` once the bits of `ignored` are set in them.
  [[gnu::always_inline]] uint64_t Equal(char wanted, char ignored = 0) const {
    uint64_t marks = 0;
#if defined(__SSE2__)
#pragma GCC unroll 4
    for (size_t i = 0; i < kWordBytes; i += 16) {
      const __m128i equal =
          _mm_cmpeq_epi8(_mm_or_si128(At(i), _mm_set1_epi8(ignored)), _mm_set1_epi8(wanted));
      marks |= uint64_t{static_cast<uint32_t>(_mm_movemask_epi8(equal))} << i;
    }
#else
    constexpr uint64_t kOnes = 0x0101010101010101;
    constexpr uint64_t kLow = 0x7f * kOnes;
    for (size_t i = 0; i < kWordBytes; i += 8) {
      const uint64_t difference = (LoadRaw<uint64_t>(bytes_ + i) | static_cast<uint8_t>(ignored) * kOnes) ^
                                  (static_cast<uint8_t>(wanted) * kOnes);
      const uint64_t zero_bytes = ~(((difference & kLow) + kLow) | difference | kLow);
      marks |= ((zero_bytes >> 7) * 0x0102040810204080 >> 56) << i;
    }
#endif
    return marks;
  }

  [[gnu::always_inline]] bool ascii() const {
#if defined(__SSE2__)
    return _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(At(0), At(16)), _mm_or_si128(At(32), At(48)))) == 0;
#else
    uint64_t all = 0;
    for (size_t i = 0; i < kWordBytes; i += 8) all |= LoadRaw<uint64_t>(bytes_ + i);
    return (all & 0x8080808080808080) == 0;
#endif
  }

 private:
#if defined(__SSE2__)
  __m128i At(size_t offset) const {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes_ + offset));
  }
#endif

  const char* const bytes_;
};

// Bit i is the parity of bits 0 to i.
inline uint64_t RunningParity(uint64_t bits) {
#pragma GCC unroll 6
  for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

}  // namespace headrace::formats
