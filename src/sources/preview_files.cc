#include "sources/preview_files.h"

#include <map>
#include <utility>

#include <arrow/record_batch.h>

#include "base/mutex.h"
#include "base/status.h"
#include "pipeline/read_rows.h"
#include "sources/file_source.h"

namespace headrace {
namespace sources {
namespace {

constexpr int64_t kPreviewRows = 10;

absl::StatusOr<FilePreview> Preview(FileSource& source, const std::shared_ptr<arrow::Schema>& table,
                                    const FileOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const auto blocks, source.Open(table));
  FilePreview preview{.schema = blocks->schema()};
  Mutex mutex;
  std::multimap<uint64_t, std::shared_ptr<arrow::RecordBatch>> first;  // By block.
  const auto keep = [&](const pipeline::BlockTask& task, const arrow::RecordBatch& batch) {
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
  const absl::StatusOr<uint64_t> bad_rows = pipeline::ReadRows(source, *blocks, options, {.rows = keep});
  if (formats::IsWrongGuess(bad_rows.status())) {
    HEADRACE_RETURN_IF_ERROR(source.Revise(bad_rows.status()));
    return Preview(source, table, options);
  }
  HEADRACE_ASSIGN_OR_RETURN(preview.bad_rows, bad_rows);
  preview.format = blocks->description();
  for (auto& [index, batch] : first) preview.first_rows.push_back(std::move(batch));
  return preview;
}

}  // namespace
}  // namespace sources

absl::StatusOr<FilePreview> PreviewFiles(const std::vector<std::string>& paths,
                                         std::shared_ptr<arrow::Schema> table, OnNewColumn on_new_column,
                                         const FileOptions& options) {
  return CatchExceptions("reading files", [&]() -> absl::StatusOr<FilePreview> {
    HEADRACE_ASSIGN_OR_RETURN(
        const auto source,
        sources::FileSource::Make(
            paths, {.on_new_column = on_new_column, .missing_columns = MissingColumns::kDefault}, options));
    HEADRACE_ASSIGN_OR_RETURN(FilePreview preview, sources::Preview(*source, table, options));
    source->GiveNotices();
    return preview;
  });
}

}  // namespace headrace
