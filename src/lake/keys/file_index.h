// Making and searching the indexes of data files. A large file's is stored beside it, so that a new process
// reads only the parts that its loads need. A small file's is made in memory, from its key columns.
#pragma once

#include <stop_token>

#include "lake/files/staging.h"
#include "lake/keys/index_format.h"
#include "lake/keys/key_state.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

// For one file of the table, or for all that one write has made in a tablet.
bool NeedsStoredIndex(const Table& table, int64_t rows, int64_t bytes);

// The order in which an index has its entries.
SortColumns KeyOrder(const PrimaryKey& key);

// Thread-safe.
struct Indexer {
  // Of the rows that are live at `snapshot`. Only the result's name and size are set.
  absl::StatusOr<DataFile> Write(const ListedFile& file) const;

  // One for each of these files of the staging. They have no names if the files are small.
  absl::StatusOr<std::vector<DataFile>> WriteForStaged(const std::vector<DataFile>& files) const;

  // As SearchIndex. Rows that have been deleted may be found too. See FileWithBadIndex.
  absl::Status Search(const LiveFile& file, std::span<const Probe> probes,
                      absl::FunctionRef<void(const Probe&, std::string_view, uint32_t)> found) const;

  Store& store;
  KeyCache& cache;
  const Table& table;
  Staging& staging;
  int64_t snapshot = 0;
  SortLimits limits;
  std::stop_token stop;
};

// The id of the data file whose stored index is missing or damaged, if that is the error.
std::optional<int64_t> FileWithBadIndex(const absl::Status& status);

}  // namespace headrace::lake
