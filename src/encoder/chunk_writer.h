// Rows of Arrow arrays as chunks. See "Arrow chunks" in docs/protocol.md.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "encoder/column.h"
#include "encoder/field.h"
#include "headrace/chunk.h"

namespace headrace::encoder {

struct Rows {
  std::span<const Field> fields;
  std::span<const Column> columns;    // One for each field.
  Run run;                            // Which of their rows.
  std::shared_ptr<const void> owner;  // Keeps the buffers alive. The chunks share it.
};

// Gives one chunk, or several if that would be larger than `max_bytes`, or none for no rows. Fails if a
// single row is too large.
absl::StatusOr<std::vector<Chunk>> WriteChunks(const Rows& rows, size_t max_bytes);

}  // namespace headrace::encoder
