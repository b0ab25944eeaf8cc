#include "lake/files/file_series.h"

#include <algorithm>

#include "base/status.h"

namespace headrace::lake {
namespace {

// A column chunk takes about 1 KiB while its footer is built. Even a small budget gets files of a fair size.
constexpr size_t kBudgetPerChunk = 16384;
constexpr size_t kMinChunksPerFile = 4096;

}  // namespace

FileSeries::FileSeries(const FileSchema& schema, const FileOptions& options, Staging& staging,
                       size_t memory_bytes, std::string subfolder)
    : schema_(schema),
      options_(options),
      staging_(staging),
      subfolder_(std::move(subfolder)),
      max_chunks_(std::max(kMinChunksPerFile, memory_bytes / kBudgetPerChunk)) {}

absl::Status FileSeries::Append(std::string_view bytes) {
  if (!file_) {
    HEADRACE_ASSIGN_OR_RETURN(file_, staging_.CreateFile(files_.emplace_back().name, ".parquet", subfolder_));
    HEADRACE_RETURN_IF_ERROR(file_->Append(kParquetMagic));
  }
  return file_->Append(bytes);
}

absl::Status FileSeries::EndRowGroup(RowGroupSummary group) {
  files_.back().rows += group.rows;
  groups_.push_back(std::move(group));
  // Stop if one more row group would end further from the target than this one does.
  const int64_t average = file_->size() / std::ssize(groups_);
  const bool full = file_->size() + average / 2 >= options_.target_file_bytes ||
                    groups_.size() * schema_.leaves.size() >= max_chunks_;
  if (!full) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<NewFile> ended, EndFile());
  return ended->Finish();
}

absl::StatusOr<std::vector<DataFile>> FileSeries::Finish(std::vector<std::unique_ptr<NewFile>>* unfinished) {
  if (!file_) return std::exchange(files_, {});
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<NewFile> last, EndFile());
  if (unfinished != nullptr) {
    unfinished->push_back(std::move(last));
  } else {
    HEADRACE_RETURN_IF_ERROR(last->Finish());
  }
  return std::exchange(files_, {});
}

absl::StatusOr<std::unique_ptr<NewFile>> FileSeries::EndFile() {
  DataFile& file = files_.back();
  HEADRACE_ASSIGN_OR_RETURN(const std::string footer, EncodeFooter(schema_, options_, groups_));
  file.footer_bytes = std::ssize(footer) - kTrailerBytes;
  HEADRACE_RETURN_IF_ERROR(file_->Append(footer));

  file.bytes = file_->size();
  file.columns = StatsOf(schema_, groups_);
  groups_.clear();
  return std::move(file_);
}

}  // namespace headrace::lake
