// Reading files through the block interface, with no client.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "formats/sniff/read_options.h"
#include "headrace/files.h"

namespace headrace::formats {

using Rows = std::vector<std::vector<std::string>>;

inline constexpr char kNull[] = "<null>";

// Each value as Arrow prints it.
Rows RowsOf(const arrow::RecordBatchVector& batches);

// Such as "id int64, name string".
std::string ColumnsOf(const arrow::Schema& schema);

struct Content {
  std::shared_ptr<arrow::Schema> schema;
  arrow::RecordBatchVector batches;
  std::vector<BadRow> rejected;

  // Each row as its values in JSON, with bars between.
  std::vector<std::string> json() const;
  Rows rows() const { return RowsOf(batches); }
  std::string columns() const { return ColumnsOf(*schema); }
};

absl::StatusOr<Content> ReadFiles(const std::vector<std::string>& paths, const ReadOptions& options = {},
                                  int threads = 2);

// Gives each test a folder of its own.
class FilesTest : public testing::Test {
 protected:
  FilesTest();
  ~FilesTest() override;

  // Returns the path.
  std::string Write(const std::string& name, std::string_view bytes) const;

  absl::StatusOr<Content> ReadCsv(std::string_view text, const ReadOptions& options = {},
                                  int threads = 2) const {
    return ReadFiles({Write("in.csv", text)}, options, threads);
  }

  const std::filesystem::path folder_;
};

}  // namespace headrace::formats
