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

  // The lowest rows that are left: `max_rows`, or as many as take about `max_bytes`. Empty at the end.
  absl::StatusOr<std::vector<BlockPart>> Cut(int64_t max_rows, int64_t max_bytes);

  // The same rows, merged. Null at the end.
  absl::StatusOr<BatchPtr> Next(int64_t max_rows, int64_t max_bytes);

  // `make` runs on `threads` threads at once, for each cut. What it returns runs one at a time, in their
  // order.
  using InTurn = std::function<absl::Status()>;
  absl::Status Drain(int64_t max_rows, int64_t max_bytes, int threads, const std::stop_token& stop,
                     const std::function<absl::StatusOr<InTurn>(const MergedParts&)>& make);

 private:
  struct Run {
    BatchSource rest;
    std::shared_ptr<const Block> last;  // Null until it has been read from.
  };
  using Ends = std::vector<uint32_t>;  // A place in each of `parts_`.

  // Reads on until enough rows are at hand that no run can still come before.
  absl::StatusOr<Ends> Fill(int64_t max_rows, int64_t max_bytes);
  absl::Status ReadBlock(size_t run);
  bool Exceeds(const Ends& ends, int64_t max_rows, int64_t max_bytes) const;

  std::vector<KeyPart> key_;
  std::vector<BlockPart> parts_;  // What is at hand and not yet cut.
  std::vector<Run> runs_;
};

// Runs `work` on this thread and `threads` - 1 others. Returns the first error.
absl::Status RunOnThreads(int threads, const std::function<absl::Status()>& work);

absl::Status StoppedError();

}  // namespace headrace::lake
