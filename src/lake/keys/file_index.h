// Making and searching the indexes of data files. A large file's is stored beside it, so that a new process
// reads only the parts that its loads need. A small file's is made in memory, from its key columns.
#pragma once

#include <stop_token>

#include "lake/files/staging.h"
#include "lake/keys/index_format.h"
#include "lake/keys/key_state.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

// Whether files of this size get a stored index. The size is that of one file, or of all that one write has
// made in a tablet.
bool NeedsStoredIndex(const Table& table, int64_t rows, int64_t bytes);

// The order in which an index has its entries.
SortColumns KeyOrder(const PrimaryKey& key);

// Thread-safe.
struct Indexer {
  // Writes the index of the file's rows that are live at `snapshot`. Only the result's name and size are set.
  absl::StatusOr<DataFile> Write(const ListedFile& file) const;

  // Writes an index for each of these staged files. If the files are small it writes none, and the results
  // have no names.
  absl::StatusOr<std::vector<DataFile>> WriteForStaged(const std::vector<DataFile>& files) const;

  // Runs SearchIndex on the file's index, which it builds in memory if none is stored. It may also find rows
  // that have been deleted. For its errors, see FileWithBadIndex.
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
