// What a server counts for each table, for /metrics.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <absl/time/time.h>

namespace headrace::ingest {

struct Histogram {
  // The upper bounds of the buckets, in seconds. One more bucket has all that is longer.
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,   0.25,  0.5,
                                         1.0,   2.5,    5.0,   10.0, 30.0,  60.0, 300.0, 1800.0};

  void Add(absl::Duration time) {
    const double seconds = absl::ToDoubleSeconds(time);
    ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
    total_seconds += seconds;
  }

  std::array<uint64_t, kBounds.size() + 1> counts = {};
  double total_seconds = 0;
};

// Of the loads that have committed or been prepared. A transaction counts for its first table.
struct TableStats {
  uint64_t rows = 0;
  Histogram streams;      // From opening to commit.
  Histogram small_loads;  // From arrival to commit.
  Histogram commits;      // The time in the sink. Merged loads share one.
};

// Stands for all tables beyond the number that a server counts apart.
inline constexpr char kOtherTables[] = "(other)";

}  // namespace headrace::ingest
