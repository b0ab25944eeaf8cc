// What rows will take once their encodings are undone.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <arrow/type_fwd.h>

namespace headrace {

// About how many bytes `count` rows from `offset` take with every dictionary, run and view written out. A
// small array can stand for terabytes, so counting stops somewhere above `limit`.
int64_t ExpandedSize(const arrow::ArrayData& data, int64_t offset, int64_t count, int64_t limit);

// How many arrays, at every depth, columns of these fields have once their encodings are undone.
size_t CountArrays(const arrow::FieldVector& fields);

// Each array of a batch costs microseconds, however few values it holds. So with batches of a fixed size,
// cost would grow with the square of a table's width. This returns the size for a batch of that many arrays:
// `usual_bytes`, or for a wide table more, up to `most_bytes`. But each array gets 1 KiB whatever the limit.
inline int64_t BatchBytesFor(int64_t arrays, int64_t usual_bytes, int64_t most_bytes) {
  constexpr int64_t kLeastPerArray = 1024;
  constexpr int64_t kEnoughPerArray = 8192;
  return std::max({usual_bytes, std::min(arrays * kEnoughPerArray, most_bytes), arrays * kLeastPerArray});
}

}  // namespace headrace
