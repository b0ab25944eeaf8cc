// The Parquet files of a load or a rewrite, each near the target size.
#pragma once

#include <string_view>
#include <vector>

#include "lake/files/staging.h"
#include "lake/parquet/footer.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

// Takes row groups in order. One thread at a time may use it.
class FileSeries {
 public:
  // A file's footer is built in memory. So if `memory_bytes` is small, a file of many columns ends before its
  // target size.
  FileSeries(const FileSchema& schema, const FileOptions& options, Staging& staging, size_t memory_bytes,
             std::string subfolder = "");

  // The next bytes of the current row group.
  absl::Status Append(std::string_view bytes);
  absl::Status EndRowGroup(RowGroupSummary group);

  // Returns all the files, complete and synced. With `unfinished`, the last is instead put there, for the
  // caller to finish.
  absl::StatusOr<std::vector<DataFile>> Finish(std::vector<std::unique_ptr<NewFile>>* unfinished = nullptr);

 private:
  absl::StatusOr<std::unique_ptr<NewFile>> EndFile();  // Writes its footer.

  const FileSchema& schema_;
  const FileOptions& options_;
  Staging& staging_;
  const std::string subfolder_;  // As in Staging::CreateFile.
  const size_t max_chunks_;
  std::vector<DataFile> files_;  // The last is still being written if `file_` is set.
  std::unique_ptr<NewFile> file_;
  std::vector<RowGroupSummary> groups_;
};

}  // namespace headrace::lake
