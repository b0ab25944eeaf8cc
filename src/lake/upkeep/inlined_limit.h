// Bounds the inlined rows of a table that has no upkeep: one that `headrace load` writes to directly, or one
// whose auto_compact is off. Every scan holds all those rows in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/cache.h"
#include "lake/ingest/write_plan.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

// Thread-safe.
class InlinedLimit {
 public:
  explicit InlinedLimit(std::shared_ptr<OpenLake> store) : store_(std::move(store)) {}

  // Call it after a commit that may have inlined that many bytes. Flushes the table if it has too many,
  // unless upkeep does that. It looks at a table after this process's first commit to it, and then after
  // each MiB.
  void NoteCommit(const WritePlan& plan, size_t bytes);

 private:
  static constexpr size_t kMostTables = 4096;

  const std::shared_ptr<OpenLake> store_;
  Cache<int64_t, size_t> bytes_since_look_{kMostTables};  // By table.
};

}  // namespace headrace::lake
