// The unit of data that producers hand over and sinks receive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// Some rows, as bytes that the core never looks into. Copying a Chunk shares its bytes.
//
// The client writes `ranges` to the socket from where they lie, so they must stay unchanged until it drops
// `owner`, which it may do on any thread. A sink receives the same bytes as one range, aligned to 16 bytes,
// unless it declares `scattered_chunks`.
struct Chunk {
  uint64_t rows = 0;
  std::vector<std::string_view> ranges;
  std::shared_ptr<const void> owner;

  // A chunk that owns `bytes`.
  static Chunk FromString(uint64_t rows, std::string bytes);

  // The total length of `ranges`.
  size_t size() const;
};

}  // namespace headrace
