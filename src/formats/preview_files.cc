#include "formats/preview_files.h"

#include <map>
#include <utility>

#include <arrow/record_batch.h>

#include "base/mutex.h"
#include "base/status.h"
#include "formats/file_scan.h"

namespace headrace {
namespace formats {
namespace {

constexpr int64_t kPreviewRows = 10;

absl::StatusOr<FilePreview> Preview(FileScan& scan, const std::shared_ptr<arrow::Schema>& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source, scan.Open(table));
  FilePreview preview{.schema = source->schema()};
  Mutex mutex;
  std::multimap<uint64_t, std::shared_ptr<arrow::RecordBatch>> first;  // By block.
  const auto keep = [&](const BlockTask& task, const arrow::RecordBatch& batch) {
    const MutexLock lock(mutex);
    preview.rows += batch.num_rows();
    first.emplace(task.index, batch.Slice(0, kPreviewRows));
    int64_t room = kPreviewRows;
    auto kept = first.begin();
    for (; kept != first.end() && room > 0; ++kept) {
      kept->second = kept->second->Slice(0, room);
      room -= kept->second->num_rows();
    }
    first.erase(kept, first.end());
    return absl::OkStatus();
  };
  const absl::Status read = scan.Read(*source, {.rows = keep});
  if (IsWrongGuess(read)) {
    HEADRACE_RETURN_IF_ERROR(scan.Revise(read));
    return Preview(scan, table);
  }
  HEADRACE_RETURN_IF_ERROR(read);
  preview.format = source->description();
  preview.bad_rows = scan.bad_rows();
  for (auto& [index, batch] : first) preview.first_rows.push_back(std::move(batch));
  return preview;
}

}  // namespace
}  // namespace formats

absl::StatusOr<FilePreview> PreviewFiles(const std::vector<std::string>& paths,
                                         std::shared_ptr<arrow::Schema> table, OnNewColumn on_new_column,
                                         const FileOptions& options) {
  return CatchExceptions("reading files", [&]() -> absl::StatusOr<FilePreview> {
    HEADRACE_ASSIGN_OR_RETURN(formats::ReadOptions read, formats::ToReadOptions(options));
    HEADRACE_ASSIGN_OR_RETURN(std::vector<formats::SourceFile> files,
                              formats::ListFiles(paths, options.s3_endpoint));
    read.on_new_column = on_new_column;
    formats::FileScan scan(std::move(files), std::move(read), options);
    return formats::Preview(scan, table);
  });
}

}  // namespace headrace
