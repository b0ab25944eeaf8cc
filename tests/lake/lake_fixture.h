// A fresh lake for each test, and loads that drive its sink by hand.
//
// Its catalog is a schema in the database that HEADRACE_TEST_POSTGRES names, if that is set, and its files
// are under HEADRACE_TEST_S3, if that is. test_shared_lakes.py starts the servers for that.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>
#include <gtest/gtest.h>

#include "headrace/lake.h"
#include "lake/catalog/connection.h"
#include "support/expect.h"

namespace headrace::test {

using RecordBatchPtr = std::shared_ptr<arrow::RecordBatch>;

// `json` is a list of rows, each a list of values.
RecordBatchPtr RowsOf(const arrow::FieldVector& fields, const std::string& json);

// The columns id, which counts from `first`, and text, which has `width` bytes that do not compress.
RecordBatchPtr Numbered(int64_t first, int64_t count, int width = 8);

Batch BatchOf(const arrow::RecordBatch& rows, uint64_t ordinal, uint64_t first_row);

// One load, with the calls that a server would make.
class HandLoad {
 public:
  // `context.spec` needs no schema, and its table is "t" unless it says otherwise.
  static absl::StatusOr<HandLoad> Begin(Sink& sink, const arrow::Schema& schema, InsertContext context = {});

  // The next batch, on one writer.
  absl::Status Write(const arrow::RecordBatch& rows, uint32_t table = 0);
  // Gives the batches to `threads` writers, which take them in order and wait when they are blocked.
  absl::Status WriteInParallel(std::vector<Batch> batches, int threads);

  absl::StatusOr<Receipt> Commit() { return End(std::nullopt); }
  absl::StatusOr<Receipt> Prepare(absl::Time expires = absl::InfiniteFuture()) { return End(expires); }

  LoadSpec spec;
  std::unique_ptr<Insert> insert;
  std::vector<std::unique_ptr<Writer>> writers;
  uint64_t batches = 0;
  uint64_t rows = 0;
  std::map<uint32_t, std::pair<uint64_t, uint64_t>> written;  // Batches and rows, by table.

 private:
  absl::StatusOr<Receipt> End(std::optional<absl::Time> expires);
};

class LakeTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static bool OnPostgres();
  static bool OnS3();
  // Moves on to a place where there is no lake yet.
  void ChooseNewLake();
  // The same lake, as another process would have it.
  absl::StatusOr<std::shared_ptr<Lake>> Reopen(LakeOptions options = {}) const;
  std::unique_ptr<lake::Connection> Connect() const;

  void AllowInlining();
  absl::Status Create(const std::string& columns, const TableOptions& options = {});
  // Begins a load and writes the rows.
  absl::StatusOr<HandLoad> Start(const RecordBatchPtr& rows, const LoadSpec& spec = {});
  absl::StatusOr<Receipt> Load(const RecordBatchPtr& rows, const LoadSpec& spec = {});
  absl::StatusOr<Receipt> Prepare(const RecordBatchPtr& rows, const LoadSpec& spec,
                                  absl::Time expires = absl::InfiniteFuture());

  // Each row as its values joined by "|", with rows joined by ";". Or the error.
  std::string Text(const std::string& table = "t", const ScanOptions& options = {});
  // The first column, which must be BIGINT.
  std::vector<int64_t> Ids(const std::string& table = "t");
  // The same as Text, for a statement on the catalog.
  std::string Sql(const std::string& statement);
  // The files under the data path whose names end so, without the owner's marker.
  std::vector<std::filesystem::path> Files(const std::string& suffix = "");

  std::filesystem::path folder;
  std::string location;
  std::string data_path;
  std::shared_ptr<Lake> lake;
  std::shared_ptr<Sink> sink;
};

// `first`, `first` + 1 and so on.
std::vector<int64_t> Counting(int64_t first, int64_t count);

}  // namespace headrace::test
