#include "pages/crc32.h"

#include <arrow/util/crc32.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace headrace::pages {
namespace {

#ifdef __x86_64__
constexpr size_t kFoldBytes = 64;

// Arrow's tables take a byte or so for each cycle. Carry-less multiplication is ten times as quick: it folds
// each 64 bytes into the next 64, in a way that leaves the checksum as it is. The tables do the rest.
[[gnu::target("pclmul")]] uint32_t FoldedCrc32(std::string_view bytes) {
  // x^(512+32) and x^(512-32), modulo the checksum's polynomial, with their bits in reverse.
  const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  const auto load = [&](size_t lane) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(&bytes[16 * lane]));
  };
  // The checksum starts with all of its bits set.
  __m128i lanes[] = {_mm_xor_si128(load(0), _mm_cvtsi32_si128(-1)), load(1), load(2), load(3)};
  for (bytes.remove_prefix(kFoldBytes); bytes.size() >= kFoldBytes; bytes.remove_prefix(kFoldBytes)) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      const __m128i low = _mm_clmulepi64_si128(lanes[i], factors, 0x00);
      const __m128i high = _mm_clmulepi64_si128(lanes[i], factors, 0x11);
      lanes[i] = _mm_xor_si128(_mm_xor_si128(low, high), load(i));
    }
  }
  // Arrow inverts the first argument, so this starts with no bit set.
  const uint32_t so_far = arrow::internal::crc32(~0U, lanes, sizeof lanes);
  return arrow::internal::crc32(so_far, bytes.data(), bytes.size());
}
#endif

}  // namespace

uint32_t Crc32(std::string_view bytes) {
#ifdef __x86_64__
  if (bytes.size() >= kFoldBytes && __builtin_cpu_supports("pclmul")) return FoldedCrc32(bytes);
#endif
  return arrow::internal::crc32(0, bytes.data(), bytes.size());
}

}  // namespace headrace::pages
