// How many bad rows a load may leave out.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include <absl/status/status.h>

#include "formats/decoder.h"

namespace headrace::pipeline {

// Files limit the number of bad rows, and Stream Load their share. Not thread-safe.
class BadRowCounter {
 public:
  struct Limits {
    uint64_t max_count = std::numeric_limits<uint64_t>::max();
    double max_ratio = 1;
  };

  explicit BadRowCounter(Limits limits) : limits_(limits) {}

  // Call in source order. Fails for the first row past `max_count`.
  absl::Status Add(const formats::Origin& origin, const formats::RowFault& bad);
  // Fails if the share of bad rows is too high, and is sure to stay so. `complete`: no more rows follow.
  absl::Status CheckRatio(uint64_t good_rows, bool complete) const;

  uint64_t count() const { return count_; }

 private:
  const Limits limits_;
  uint64_t count_ = 0;
  std::string first_;  // The message for the first bad row.
};

}  // namespace headrace::pipeline
