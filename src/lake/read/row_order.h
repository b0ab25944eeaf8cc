// Bringing the rows of files and of the catalog into the order of their row ids.
#pragma once

#include <memory>
#include <vector>

#include "lake/read/file_rows.h"
#include "lake/sort/sorter.h"

namespace headrace::lake {

// Some rows, and the lowest and the highest of their ids.
struct RowIdRange {
  // The file must have its `layout`; see ProbeLayout.
  static RowIdRange Of(std::shared_ptr<const ReadPlan> plan, const ListedFile& file);

  SortInput input;  // Sorted if its row ids rise.
  int64_t first = 0;
  int64_t last = 0;
};

// About what a file's rows take in memory.
int64_t DecodedBytes(const ReadPlan& plan, const ListedFile& file);

// The system's folder for temporary files. A scan spills there, since it may not be allowed to write in the
// lake.
absl::StatusOr<std::string> TemporaryFolder();

// Reads the sources one after the other, and frees each at its end.
BatchSource Concatenated(std::vector<BatchSource> sources);

// The rows of `inputs` in the order of the job. The first call of the result runs the sort.
BatchSource SortedWhenRead(const SortJob& job, std::vector<SortInput> inputs);

// Joins the ranges that can be read one after the other, so that few inputs are left to merge.
std::vector<SortInput> ChainByRowId(std::vector<RowIdRange> ranges);

// All the rows, by row id. Only ranges that overlap or are out of order are sorted, and each such group only
// when the reader gets to it. The plan must have RowIdColumn.
BatchSource InRowIdOrder(const ReadPlan& plan, std::vector<RowIdRange> ranges, const SortLimits& limits);

}  // namespace headrace::lake
