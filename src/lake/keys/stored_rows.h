// Finding what a table has stored under some keys.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lake/keys/file_index.h"
#include "lake/keys/tablet_job.h"

namespace headrace::lake {

// The live row of a key, if it has one.
struct StoredRow {
  bool exists() const { return file >= 0 || inlined != nullptr; }

  int32_t file = -1;  // Its place in KeyState::files.
  uint32_t position = 0;
  const InlinedPlace* inlined = nullptr;
  // Encoded: that of the row, or else of the delete that ended it. Empty is below every value.
  std::string sequence;
};

// `keys` are of one tablet, encoded, and rise strictly. Returns a result for each.
absl::StatusOr<std::vector<StoredRow>> FindStoredRows(const TabletJob& job, int tablet,
                                                      const Indexer& indexer,
                                                      std::span<const std::string_view> keys);

}  // namespace headrace::lake
