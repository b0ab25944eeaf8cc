#include "wire/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace headrace::wire {

#ifdef __x86_64__
void AddToChecksumAvx2(void* state, const char* bytes, size_t size);
#endif

uint64_t ChecksumOf(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

void Checksum::Reset() {
  static_assert(sizeof(XXH3_state_t) <= sizeof state_);
  XXH3_64bits_reset(reinterpret_cast<XXH3_state_t*>(state_));
}

void Checksum::Add(std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return AddToChecksumAvx2(state_, bytes.data(), bytes.size());
#endif
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t*>(state_), bytes.data(), bytes.size());
}

uint64_t Checksum::Value() const { return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t*>(state_)); }

}  // namespace headrace::wire
