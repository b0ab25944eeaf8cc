// Sets of rows, and where each row is once the gaps are closed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "encoder/column.h"

namespace headrace::encoder {

// Rising, and apart from each other. Nearly always there is one.
using Runs = absl::InlinedVector<Run, 1>;

inline int64_t CountRows(const Runs& runs) {
  int64_t rows = 0;
  for (const Run& run : runs) rows += run.length;
  return rows;
}

// Adds a run that starts no earlier than the last, and joins the two if they touch.
inline void Extend(Runs& runs, Run run) {
  if (run.length == 0) return;
  if (runs.empty() || run.start > runs.back().end()) return runs.push_back(run);
  runs.back().length = std::max(runs.back().end(), run.end()) - runs.back().start;
}

// Finds the part of a child that its parent refers to, in any order and any number of times. Call Use for
// each reference, then Pack, and then PlaceOf.
class Packing {
 public:
  void Use(Run run) { used_.push_back(run); }

  const Runs& Pack() {
    if (!std::ranges::is_sorted(used_, {}, &Run::start)) std::ranges::sort(used_, {}, &Run::start);
    for (const Run& run : used_) Extend(runs_, run);
    int64_t place = 0;
    for (const Run& run : runs_) {
      places_.push_back(place);
      place += run.length;
    }
    return runs_;
  }

  // Where a row that is in use comes among those that Pack has given.
  int64_t PlaceOf(int64_t row) const {
    const size_t run = std::ranges::upper_bound(runs_, row, {}, &Run::start) - runs_.begin() - 1;
    return places_[run] + (row - runs_[run].start);
  }

 private:
  std::vector<Run> used_;
  Runs runs_;
  std::vector<int64_t> places_;  // Of the first row of each run.
};

}  // namespace headrace::encoder
