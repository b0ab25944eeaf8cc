// Compiled with -mavx2. Include nothing else here: the linker could pick an inline function's AVX2 copy for
// all.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace headrace::wire {

void AddToChecksumAvx2(void* state, const char* bytes, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace headrace::wire
