// One tablet's part of a publish: which of its changes win, which rows those end, and its new files. Nothing
// here changes the catalog, so a task can be dropped or repeated at any point.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lake/edit/row_removal.h"
#include "lake/files/row_buffer.h"
#include "lake/keys/file_index.h"
#include "lake/keys/tablet_job.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

struct TabletResult {
  std::vector<BatchPtr> rows;  // The new rows, in key order, if they are to be inlined.
  std::vector<DataFile> files;
  std::vector<DataFile> indexes;          // As from Indexer::WriteForStaged.
  std::map<size_t, Positions> deletes;    // By place in KeyState::files.
  std::vector<std::string> ended_keys;    // The keys of the inlined rows that the changes replace or delete.
  std::optional<RowBuffer> deleted_keys;  // The deletes that won, in a table with a sequence column.
};

// For rows whose size is not known. Too low an estimate would make a sort hold them all in memory.
inline constexpr int64_t kUnknownBytes = INT64_MAX / 2;

// `changes` gives all the tablet's changes, in any order. `bytes` is an estimate of their size.
absl::StatusOr<TabletResult> RunTabletTask(const TabletJob& job, int tablet, BatchSource changes,
                                           int64_t bytes);

// Sets the files and indexes of `result`, for the rows that it holds and then `rows`, which may be null. All
// come in key order.
absl::Status WriteTabletFiles(const TabletJob& job, int tablet, BatchSource rows, int64_t bytes,
                              TabletResult& result);

}  // namespace headrace::lake
