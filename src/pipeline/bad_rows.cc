#include "pipeline/bad_rows.h"

#include <absl/strings/str_cat.h>

#include "headrace/load.h"

namespace headrace::pipeline {

absl::Status BadRowCounter::Add(const formats::Origin& origin, const formats::RowFault& bad) {
  if (++count_ == 1) first_ = origin.Describe(bad);
  if (count_ <= limits_.max_count) return absl::OkStatus();
  if (limits_.max_count == 0) return RefusedError(first_);
  return RefusedError(
      absl::StrCat(origin.Describe(bad), "; that is more bad rows than the limit of ", limits_.max_count));
}

absl::Status BadRowCounter::CheckRatio(uint64_t good_rows, bool complete) const {
  // Unless no bad row is allowed, later good rows may yet make up for them.
  if (count_ == 0 || (limits_.max_ratio > 0 && !complete)) return absl::OkStatus();
  const uint64_t rows = good_rows + count_;
  if (static_cast<double>(count_) / static_cast<double>(rows) <= limits_.max_ratio) return absl::OkStatus();
  return RefusedError(absl::StrCat("too many filtered rows (", count_, " of ", rows,
                                   ", and max_filter_ratio is ", limits_.max_ratio, "); the first is ",
                                   first_));
}

}  // namespace headrace::pipeline
