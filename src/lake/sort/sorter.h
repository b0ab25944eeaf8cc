// An external sort. Rows are sorted a block at a time. When memory is full the blocks are merged into a run
// on disk, and when there are more runs than memory can read at once, some are merged into one.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "lake/sort/merger.h"

namespace headrace::lake {

struct SortInput {
  BatchSource rows;     // In batches of about SortLimits::batch_bytes.
  bool sorted = false;  // Such an input is merged as it is.
  int64_t bytes = 0;    // About what all its rows take in memory.
};

// How a sort divides its memory.
struct SortLimits {
  // No more threads than the memory can keep busy. Zero asks for one per core.
  static SortLimits For(size_t memory_bytes, int threads);

  // The same, but with room for batches of a useful length however many Parquet columns the rows have.
  SortLimits ForWidth(int leaves) const;

  int threads = 1;
  int64_t held_bytes = 0;   // For sorted blocks, and the buffers of the runs that are being read.
  int64_t cut_bytes = 0;    // Of the rows that one thread sorts or merges at a time.
  int64_t batch_bytes = 0;  // Of the rows that are read from a run at a time.
};

struct SortJob {
  std::vector<KeyPart> key;
  SortLimits limits;
  int leaves = 1;  // The Parquet columns that reading an input keeps open.
  // Returns a folder for files, which lose their names at once.
  std::function<absl::StatusOr<std::string>()> spill_folder;
  std::stop_token stop;
};

struct SortedRows {
  Merger merger;
  uint64_t spilled_bytes = 0;
};

// Does all but the last merge. The inputs have one schema.
absl::StatusOr<SortedRows> SortRows(const SortJob& job, std::vector<SortInput> inputs);

}  // namespace headrace::lake
