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
  // In a transaction: 0 for LoadSpec::table, 1 for the first of LoadSpec::more_tables, and so on.
  uint32_t table = 0;

  // A chunk that owns `bytes`.
  static Chunk FromString(uint64_t rows, std::string bytes);

  // One chunk that holds these, each for its own `table`, so that a small load can fill several tables. The
  // sink gets them apart again.
  static Chunk Join(std::vector<Chunk> chunks);

  // The total length of `ranges`.
  size_t size() const;
};

}  // namespace headrace
