#include "headrace/chunk.h"

#include <utility>

namespace headrace {

Chunk Chunk::FromString(uint64_t rows, std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {.rows = rows, .ranges = {*owner}, .owner = owner};
}

size_t Chunk::size() const {
  size_t total = 0;
  for (std::string_view range : ranges) total += range.size();
  return total;
}

}  // namespace headrace
