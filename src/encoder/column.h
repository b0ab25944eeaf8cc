// A view of an Arrow array, whichever library holds it.
#pragma once

#include <cstdint>
#include <vector>

namespace headrace::encoder {

struct Buffer {
  const void* data = nullptr;
  int64_t size = INT64_MAX;  // The C Data Interface does not tell.
};

// It owns none of the bytes. Its Field tells its layout, and it has the children that the layout needs.
struct Column {
  int64_t length = 0;
  int64_t offset = 0;
  int64_t nulls = -1;             // Negative if they have not been counted.
  Buffer buffers[3];              // The first is the validity, even in a layout that has none.
  std::vector<Buffer> view_data;  // What the views of long strings point into.
  std::vector<Column> children;   // A dictionary has one: its values.
};

// Consecutive rows.
struct Run {
  int64_t end() const { return start + length; }

  int64_t start = 0;
  int64_t length = 0;
};

}  // namespace headrace::encoder
