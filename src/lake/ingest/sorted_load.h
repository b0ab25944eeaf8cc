// A load that creates a table with a primary key, and whose keys already rise.
//
// A publish would read its files back, sort them, and write the same rows again. So those files become the
// table's as they are. That is the usual case when a table is copied from another database.
#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>

#include "base/mutex.h"
#include "lake/ingest/commit.h"
#include "lake/ingest/write_plan.h"

namespace headrace::lake {

// Finds out whether each key of a load is above the one before it. Thread-safe, and pieces may come in any
// order.
class RisingKeys {
 public:
  // It also refuses a key that is too long.
  absl::Status Add(const WritePlan& plan, const Piece& piece);
  // Call after the last piece.
  bool do_rise() const;

 private:
  struct Range {
    std::string first;
    std::string last;
  };

  mutable Mutex mutex_;
  bool has_fallen_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<uint64_t, Range> pieces_ ABSL_GUARDED_BY(mutex_);  // By the rows before them.
};

// Indexes the staged files of such a load, and makes its commit list them, in place of a version.
absl::Status CommitFilesAsTheyAre(OpenLake& store, const WritePlan& plan, const std::stop_token& stop,
                                  LoadedRows& rows);

}  // namespace headrace::lake
