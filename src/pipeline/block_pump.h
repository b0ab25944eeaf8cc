// Works through a source's blocks on several threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "pipeline/source.h"

namespace headrace::pipeline {

struct BlockTask {
  int thread = 0;          // Below PumpOptions::threads.
  uint64_t index = 0;      // 0, 1, 2... in source order.
  uint64_t watermark = 0;  // Every block below it is done.
  formats::Block* block = nullptr;
};

struct PumpOptions {
  int threads = 1;
  // No further block is read while the blocks being worked on hold this much.
  size_t memory_bytes = size_t{256} << 20;
  std::function<absl::Status(const BlockTask&)> work;
  // Called once, when it is known which error is the first. It should end any `work` on later blocks that is
  // waiting for the failed block.
  std::function<void(const absl::Status&)> on_failure;
};

// Returns the error of the earliest block that has one, whichever thread met its own first.
absl::Status PumpBlocks(BlockReader& reader, const PumpOptions& options);

// Passes on the items of blocks 0, 1, 2... in that order, whichever is added first. Not thread-safe.
template <typename T>
class InBlockOrder {
 public:
  // `take` is Status(T&). After its first error nothing more is passed on, and every call returns that.
  template <typename Take>
  absl::Status Add(uint64_t index, T item, Take take) {
    waiting_.emplace(index, std::move(item));
    while (error_.ok() && waiting_.contains(next_)) error_ = take(waiting_.extract(next_++).mapped());
    return error_;
  }

  const absl::Status& error() const { return error_; }

 private:
  std::map<uint64_t, T> waiting_;
  uint64_t next_ = 0;
  absl::Status error_;
};

}  // namespace headrace::pipeline
