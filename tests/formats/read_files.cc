#include "formats/read_files.h"

#include <fstream>
#include <map>
#include <mutex>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/random.h"
#include "base/status.h"
#include "io/listing.h"
#include "pipeline/read_rows.h"
#include "sources/file_source.h"
#include "types/value_text.h"

namespace headrace::formats {

Rows RowsOf(const arrow::RecordBatchVector& batches) {
  Rows rows;
  for (const auto& batch : batches) {
    const size_t first = rows.size();
    rows.resize(first + batch->num_rows());
    for (const auto& column : batch->columns()) {
      for (int64_t i = 0; i < column->length(); ++i) {
        rows[first + i].push_back(column->IsNull(i) ? kNull : (*column->GetScalar(i))->ToString());
      }
    }
  }
  return rows;
}

std::string ColumnsOf(const arrow::Schema& schema) {
  std::string text;
  for (const auto& field : schema.fields()) {
    text += (text.empty() ? "" : ", ") + field->name() + " " + field->type()->ToString();
  }
  return text;
}

std::vector<std::string> Content::json() const {
  std::vector<std::string> lines;
  for (const auto& batch : batches) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      std::string& line = lines.emplace_back();
      for (const auto& column : batch->columns()) AppendJson(*column, row, line += line.empty() ? "" : "|");
    }
  }
  return lines;
}

absl::StatusOr<Content> ReadFiles(const std::vector<std::string>& paths, const ReadOptions& options,
                                  int threads) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<io::SourceFile> files, io::ListFiles(paths));
  Content content;
  FileOptions file_options{.max_bad_rows = options.max_bad_rows, .threads = threads};
  file_options.on_bad_row = [&](const BadRow& row) {
    content.rejected.push_back(row);
    return absl::OkStatus();
  };
  sources::FileSource source(files, options, file_options);
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const auto reader, source.Open(options.table));
    content = {.schema = reader->schema()};
    std::mutex mutex;
    std::multimap<uint64_t, std::shared_ptr<arrow::RecordBatch>> batches;
    const auto keep = [&](const pipeline::BlockTask& task, const arrow::RecordBatch& batch) {
      EXPECT_EQ(batch.ValidateFull().ToString(), "OK");
      const std::lock_guard lock(mutex);
      batches.emplace(task.index, batch.Slice(0));
      return absl::OkStatus();
    };
    const absl::Status read = pipeline::ReadRows(source, *reader, file_options, {.rows = keep}).status();
    HEADRACE_RETURN_IF_ERROR(IsWrongGuess(read) ? source.Revise(read) : read);
    if (!read.ok()) continue;
    for (const auto& [index, batch] : batches) content.batches.push_back(batch);
    return content;
  }
}

FilesTest::FilesTest() : folder_(std::filesystem::temp_directory_path() / ("headrace-test-" + RandomId())) {
  std::filesystem::create_directory(folder_);
}

FilesTest::~FilesTest() { std::filesystem::remove_all(folder_); }

std::string FilesTest::Write(const std::string& name, std::string_view bytes) const {
  const std::filesystem::path path = folder_ / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // Truncating would make some file systems wait for the disk.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace headrace::formats
