// Compiled with -mavx2. Include nothing else here: the linker could pick an inline function's AVX2 copy for
// all.
#define XXH_INLINE_ALL
// The sender's checksum is the first to read a payload, which is therefore not in the cache. With the default
// prefetch distance of 320 bytes, it takes nearly twice as long.
#define XXH_PREFETCH_DIST 4096
#include <xxhash.h>

namespace headrace::wire {

void AddToChecksumAvx2(void* state, const char* bytes, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace headrace::wire
