// Storing deletes from data files.
//
// A few become rows of the catalog, and more make a delete file, which takes the place of the data file's
// last. No position is stored in both ways, because readers count a file's rows by subtracting both.
#pragma once

#include <cstdint>
#include <string>

#include "lake/keys/key_state.h"
#include "lake/schema/file_options.h"
#include "lake/write/staging.h"

namespace headrace::lake {

// `data_path` is absolute. The result is complete and synced.
absl::StatusOr<DataFile> WriteDeleteFile(const std::string& data_path, const Positions& positions,
                                         const FileOptions& options, Staging& staging);

// Ends `earlier`, unless that is -1. Returns the id of the new file.
absl::StatusOr<int64_t> ReplaceDeleteFile(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                                          int64_t data_file_id, int64_t earlier, const DataFile& file);

// The rows are gone from the snapshot `since` on.
absl::Status InlineDeletes(Connection& db, int64_t table_id, int64_t data_file_id, const Positions& positions,
                           int64_t since);

// Call in the same transaction before InlineDeletes.
absl::Status PrepareInlinedDeletes(Connection& db, int64_t table_id);

}  // namespace headrace::lake
