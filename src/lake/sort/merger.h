// Cutting sorted runs into stretches of the key order, which threads then merge independently.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "lake/sort/blocks.h"

namespace headrace::lake {

// One thread at a time may use it.
class Merger {
 public:
  // Each of `runs` gives its rows in key order, and is read only as far as is needed.
  Merger(std::vector<KeyPart> key, const std::vector<std::shared_ptr<const Block>>& blocks,
         std::vector<BatchSource> runs);

  // The lowest rows that are left: `max_rows`, or as many as take about `max_bytes`. Null at the end.
  absl::StatusOr<BatchPtr> Next(int64_t max_rows, int64_t max_bytes);

  // `make` runs on `threads` threads at once, for each such cut, and they share the reading of the runs. What
  // it returns runs one at a time, in the order of the cuts.
  using InTurn = std::function<absl::Status()>;
  absl::Status Drain(int64_t max_rows, int64_t max_bytes, int threads, const std::stop_token& stop,
                     const std::function<absl::StatusOr<InTurn>(const MergedParts&)>& make);

 private:
  struct Run {
    BatchSource rest;                   // Empty at its end.
    std::shared_ptr<const Block> last;  // Null until it has been read from.
    const Block* before = nullptr;      // The one before that. It may be gone.
  };
  using Ends = std::vector<uint32_t>;  // A place in each of `parts_`.

  // None once enough rows are at hand that no run can still come before. Call it, and Cut, only while no run
  // is being read.
  std::vector<Run*> RunsToRead(int64_t max_rows, int64_t max_bytes);
  // Null at the run's end. Other runs may be read at the same time.
  absl::StatusOr<std::shared_ptr<const Block>> ReadBlock(const Run& run) const;
  void AddBlock(Run& run, std::shared_ptr<const Block> block);
  // Once there are no RunsToRead. Empty at the end.
  std::vector<BlockPart> Cut(int64_t max_rows, int64_t max_bytes);

  // Of the rows that are not above the run's last.
  Ends EndsUpTo(const Run& run) const;
  bool Exceeds(const Ends& ends, int64_t max_rows, int64_t max_bytes) const;

  std::vector<KeyPart> key_;
  std::vector<BlockPart> parts_;  // What is at hand and not yet cut.
  std::vector<Run> runs_;
};

absl::Status StoppedError();

}  // namespace headrace::lake
