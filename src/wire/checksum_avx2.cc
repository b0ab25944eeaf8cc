// Compiled with -mavx2. Include nothing else here: the linker could pick an inline function's AVX2 copy for
// all.
#define XXH_INLINE_ALL
// The sender is the first to read a payload from memory. At the default of 320 bytes that takes nearly twice
// as long.
#define XXH_PREFETCH_DIST 4096
#include <xxhash.h>

namespace headrace::wire {

void AddToChecksumAvx2(void* state, const char* bytes, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace headrace::wire
