// XXH3, at the widest vectors that the processor has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace headrace::wire {

uint64_t ChecksumOf(std::string_view bytes);

// The same, of bytes that come in pieces.
class Checksum {
 public:
  Checksum() { Reset(); }
  void Reset();
  void Add(std::string_view bytes);
  uint64_t Value() const;

 private:
  // An XXH3_state_t. Its header stays out of this one, because it is compiled once per instruction set.
  alignas(64) std::byte state_[640];
};

}  // namespace headrace::wire
