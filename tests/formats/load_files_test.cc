#include <mutex>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "formats/read_files.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/files.h"
#include "headrace/server.h"
#include "support/expect.h"

namespace headrace::formats {
namespace {

constexpr int64_t kRows = 400'000;

std::string Numbers(int64_t from, int64_t to) {
  std::string text;
  for (int64_t n = from; n < to; ++n) absl::StrAppend(&text, n, ",some text\n");
  return text;
}

// A sink that cannot describe tables, behind budgets far smaller than the files.
class LoadFilesTest : public FilesTest {
 protected:
  void SetUp() override {
    const auto write = [this](const LoadSpec& spec, Batch& batch) { return Receive(spec, batch); };
    ASSERT_OK_AND_ASSIGN(server_, Server::Start(MakeSink(write), {.listen = "", .memory_bytes = 4 << 20}));
    ASSERT_OK_AND_ASSIGN(client_, Client::Connect({.connector = [this] { return server_->ConnectLocally(); },
                                                   .memory_bytes = 1 << 20}));
  }

  absl::Status Receive(const LoadSpec& spec, const Batch& batch) {
    const std::lock_guard lock(mutex_);
    if (batch.ordinal == 0) labels_.push_back(spec.label);
    if (batch.first_row > 0 && labels_.size() <= outages_) return absl::UnavailableError("gone");
    HEADRACE_ASSIGN_OR_RETURN(const ChunkDecoder decoder, ChunkDecoder::Make(spec));
    int64_t row = batch.first_row;
    for (const Chunk& chunk : batch.chunks) {
      HEADRACE_ASSIGN_OR_RETURN(const auto rows, decoder.Decode(chunk));
      const arrow::Int64Array numbers(rows->column_data(0));
      for (int64_t i = 0; i < numbers.length(); ++i) {
        if (numbers.Value(i) != row++) return absl::DataLossError("out of order");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Receipt> Load(const std::string& rows) {
    return LoadFiles(*client_, {Write("in.csv", "n,s\n" + rows)}, {.table = "t"}, options_);
  }

  std::mutex mutex_;
  std::vector<std::string> labels_;  // Of each attempt that sent rows.
  size_t outages_ = 0;
  FileOptions options_{.threads = 8, .memory_bytes = 2 << 20};
  std::unique_ptr<Server> server_;
  std::unique_ptr<Client> client_;
};

TEST_F(LoadFilesTest, DeliversInOrderAndReportsEveryByte) {
  FileProgress last;
  options_.on_progress = [&](const FileProgress& progress) { last = progress; };
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, Load(Numbers(0, kRows)));
  EXPECT_EQ(receipt.rows, kRows);
  EXPECT_EQ(last.rows, kRows);
  EXPECT_EQ(last.bytes, last.total_bytes);
}

TEST_F(LoadFilesTest, ABadRowEndsTheThreadsThatWaitBehindIt) {
  EXPECT_ERROR(Load(Numbers(0, kRows / 4) + "short\n" + Numbers(0, kRows) + "short\n"),
               "line 100002: the row");
}

TEST_F(LoadFilesTest, StartsAgainUnderTheSameLabelAfterAnOutage) {
  outages_ = 2;
  int restarts = 0;
  options_.on_restart = [&](const absl::Status&) { ++restarts; };
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, Load(Numbers(0, kRows)));
  EXPECT_EQ(receipt.rows, kRows);
  EXPECT_EQ(restarts, 2);
  EXPECT_EQ(labels_, std::vector(3, receipt.label));
}

TEST_F(LoadFilesTest, DoesNotStartAgainWithoutTimeToRetry) {
  outages_ = 1;
  options_.retry_for = absl::ZeroDuration();
  EXPECT_ERROR(Load(Numbers(0, kRows)), "gone");
}

TEST_F(LoadFilesTest, StopsWhenAsked) {
  const std::stop_source stop;
  options_.stop = stop.get_token();
  options_.on_progress = [&](const FileProgress&) { stop.request_stop(); };
  EXPECT_ERROR(Load(Numbers(0, kRows)), "the load was stopped");
  EXPECT_EQ(server_->stats().loads_committed, 0);
}

}  // namespace
}  // namespace headrace::formats
