// Parts the batches of a transaction into batches of its tables.
#pragma once

#include <deque>
#include <vector>

#include "headrace/sink.h"

namespace headrace::sink {

// Numbers each table's batches and rows from zero, so it must get the transaction's batches in order.
class TableBatches {
 public:
  explicit TableBatches(size_t tables) : next_(tables) {}

  // Adds one batch for each table that has rows in `joined`, in the order of the tables.
  absl::Status Add(const Batch& joined);

  // Those that have not been written yet, oldest first.
  std::deque<Batch>& unwritten() { return unwritten_; }

 private:
  struct Next {
    uint64_t ordinal = 0;
    uint64_t row = 0;
  };

  std::vector<Next> next_;  // By table.
  std::deque<Batch> unwritten_;
};

}  // namespace headrace::sink
