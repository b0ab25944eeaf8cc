// Writing rows to Parquet files in a key order.
#pragma once

#include <stop_token>
#include <vector>

#include "lake/files/staging.h"
#include "lake/schema/file_options.h"
#include "lake/schema/sort_order.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

// The key for batches of these columns: those of `sort` that they have, and then the row id.
std::vector<KeyPart> KeyFor(const Columns& columns, const SortColumns& sort);

struct SortedWrite {
  Columns columns;        // Of the inputs' batches.
  std::vector<int> kept;  // Those of them that the files get.
  SortColumns sort;
  FileOptions options;
  SortLimits limits;
  std::stop_token stop;
  std::optional<Tablet> tablet;  // Of all the rows.
};

struct SortedFiles {
  std::vector<DataFile> files;  // Complete and synced, in order.
  uint64_t spilled_bytes = 0;
};

absl::StatusOr<SortedFiles> WriteSorted(const SortedWrite& write, std::vector<SortInput> inputs,
                                        Staging& staging);

// 0, 1, 2... `count` of them.
std::vector<int> FirstColumns(size_t count);

}  // namespace headrace::lake
