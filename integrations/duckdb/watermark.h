// The lowest batch index that a query may still begin.
#pragma once

#include <algorithm>
#include <cstdint>
#include <duckdb/parallel/pipeline.hpp>
#include <map>
#include <mutex>

namespace headrace::duck {

// DuckDB's minimum batch index is that of one pipeline. Each branch of a UNION ALL is a pipeline with its own
// range of indexes, and those of nested unions may run in any order. So the query's watermark is the minimum
// of the first pipeline that has not ended. Thread-safe.
class Watermark {
 public:
  // Takes a task's minimum batch index, and returns the watermark.
  uint64_t Note(uint64_t minimum) {
    constexpr uint64_t kRange = duckdb::PipelineBuildState::BATCH_INCREMENT;
    const std::lock_guard lock(mutex_);
    uint64_t& highest = minimums_[minimum / kRange];
    highest = std::max(highest, minimum);
    // A task that has no more rows moves to the last index of its pipeline's range.
    while (minimums_[first_open_] % kRange == kRange - 1) ++first_open_;
    return std::max(minimums_[first_open_], first_open_ * kRange);
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> minimums_;  // By pipeline.
  uint64_t first_open_ = 0;
};

}  // namespace headrace::duck
