// A load's Parquet files, each near the target size.
#pragma once

#include <string_view>
#include <vector>

#include "lake/parquet/footer.h"
#include "lake/write/staging.h"
#include "lake/write/write_plan.h"

namespace headrace::lake {

// Takes row groups in source order. One thread at a time may use it.
class FileSeries {
 public:
  // A file also ends at `max_chunks` column chunks, since its footer is built in memory.
  FileSeries(const WritePlan& plan, Staging& staging, size_t max_chunks)
      : plan_(plan), staging_(staging), max_chunks_(max_chunks) {}

  // The next bytes of the current row group.
  absl::Status Append(std::string_view bytes);
  absl::Status EndRowGroup(RowGroupSummary group);

  // Returns all the files, complete and synced.
  absl::StatusOr<std::vector<DataFile>> Finish();

 private:
  absl::Status EndFile();

  const WritePlan& plan_;
  Staging& staging_;
  const size_t max_chunks_;
  std::vector<DataFile> files_;  // The last is still being written if `file_` is open.
  Handle file_;
  std::vector<RowGroupSummary> groups_;
};

}  // namespace headrace::lake
