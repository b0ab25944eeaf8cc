// Cutting sorted runs into stretches of the key order, which threads then merge independently.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "lake/sort/blocks.h"

namespace headrace::lake {

// Merges sorted blocks, which are in memory, with sorted runs, which are read a block at a time.
//
// It alternates between two steps. It *reads* from the runs whose last key so far is lowest, until enough
// rows are in memory that no unread row can come before them. It then *cuts* those rows off the front of
// every block, by a binary search for a key. A cut needs nothing from any other, so threads can put several
// cuts in order at once. Rows with equal keys are not split between cuts, unless a run has more of them
// unread.
//
// It has no lock of its own, and is for one caller at a time. Drain makes a lock for the threads that it
// starts.
class Merger {
 public:
  // Each of `runs` gives its rows in key order, and is read only as far as is needed.
  Merger(std::vector<KeyPart> key, const std::vector<std::shared_ptr<const Block>>& blocks,
         std::vector<BatchSource> runs);

  // The lowest rows that are left: `max_rows`, or as many as take about `max_bytes`. Null at the end.
  absl::StatusOr<BatchPtr> Next(int64_t max_rows, int64_t max_bytes);

  // Takes all the rows that are left. `make` is called for each cut, on up to `threads` threads at once. The
  // functions that it returns are called one at a time, in the order of the cuts.
  using InTurn = std::function<absl::Status()>;
  absl::Status Drain(int64_t max_rows, int64_t max_bytes, int threads, const std::stop_token& stop,
                     const std::function<absl::StatusOr<InTurn>(const MergedParts&)>& make);

 private:
  struct Run {
    BatchSource rest;                   // Empty at its end.
    std::shared_ptr<const Block> last;  // The block that was read last, if any.
    const Block* before = nullptr;      // The block before that. Only compared, since it may have been freed.
  };
  using Ends = std::vector<uint32_t>;  // A possible cut: for each of `parts_`, the row at which it would end.

  // The runs that must be read before the next cut. Call this and Cut only while no run is being read.
  std::vector<Run*> RunsToRead(int64_t max_rows, int64_t max_bytes);
  // Null at the run's end. Other runs may be read at the same time.
  absl::StatusOr<std::shared_ptr<const Block>> ReadBlock(const Run& run) const;
  void AddBlock(Run& run, std::shared_ptr<const Block> block);
  // Call once RunsToRead returns none. Empty at the end.
  std::vector<BlockPart> Cut(int64_t max_rows, int64_t max_bytes);

  // The cut that takes every row whose key is at most the last one read from `run`.
  Ends EndsUpTo(const Run& run) const;
  bool Exceeds(const Ends& ends, int64_t max_rows, int64_t max_bytes) const;

  std::vector<KeyPart> key_;
  std::vector<BlockPart> parts_;  // The rows that are in memory and not yet cut.
  std::vector<Run> runs_;
};

absl::Status StoppedError();

}  // namespace headrace::lake
