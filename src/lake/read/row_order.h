// Bringing the rows of files and of the catalog into the order of their row ids.
#pragma once

#include <memory>
#include <vector>

#include "lake/read/file_rows.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

struct RowIdRange {
  // The file has its layout.
  static RowIdRange Of(std::shared_ptr<const ReadPlan> plan, const ListedFile& file);

  SortInput input;  // Sorted if its row ids rise.
  int64_t first = 0;
  int64_t last = 0;
};

// About what a file's rows take in memory.
int64_t DecodedBytes(const ReadPlan& plan, const ListedFile& file);

// For a SortJob's spills, since a reader may not be allowed to write in the lake.
absl::StatusOr<std::string> TemporaryFolder();

// Lets go of each source at its end.
BatchSource Concatenated(std::vector<BatchSource> sources);

// Joins the ranges that can be read one after the other, so that few inputs are left to merge.
std::vector<SortInput> ChainByRowId(std::vector<RowIdRange> ranges);

// Sorts or merges only the ranges that need it, each group when its turn comes. The plan has RowIdColumn.
BatchSource InRowIdOrder(const ReadPlan& plan, std::vector<RowIdRange> ranges, const SortLimits& limits);

}  // namespace headrace::lake
