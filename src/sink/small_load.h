// A small load, from its arrival to its answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/watchdog.h"
#include "headrace/chunk.h"
#include "headrace/load.h"

namespace headrace::sink {

struct SmallLoad {
  // What it gets if it commits, before the sink adds to it.
  Receipt BareReceipt() const {
    return {.label = spec.label,
            .rows = chunk.rows,
            .bytes = chunk.rows == 0 ? 0 : chunk.size(),
            .attempt = spec.attempt};
  }

  LoadSpec spec;
  MergeOptions options;
  Chunk chunk;            // As a sink receives it.
  uint64_t client = 0;    // Loads that share a number other than zero commit in the order of their arrival.
  bool in_doubt = false;  // As in Attempt.
  Watchdog::Moment received;
  absl::Time queued;  // When it joined a commit group.
  size_t charge = 0;  // What it holds of the server's memory.
  std::function<void(absl::StatusOr<Receipt>)> done;
  absl::StatusOr<Receipt> result = Receipt();  // Set by the Committer.
};

}  // namespace headrace::sink
