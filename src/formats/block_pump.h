// Works through a source's blocks on several threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "formats/source.h"

namespace headrace::formats {

struct BlockTask {
  int thread = 0;          // Below PumpOptions::threads.
  uint64_t index = 0;      // 0, 1, 2... in source order.
  uint64_t watermark = 0;  // Every block below it is done.
  Block* block = nullptr;
};

struct PumpOptions {
  int threads = 1;
  // No further block is taken while those in work hold this much.
  size_t memory_bytes = size_t{256} << 20;
  std::function<absl::Status(const BlockTask&)> work;
  // Called once when the pump's error is settled, to end work on later blocks that waits for the failed one.
  std::function<void(const absl::Status&)> on_failure;
};

// Returns the error of the earliest block that has one, whichever thread met its own first.
absl::Status PumpBlocks(Source& source, const PumpOptions& options);

}  // namespace headrace::formats
