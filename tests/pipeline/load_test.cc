#include <atomic>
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

// Its first commit ends as the test says, and is answered "unknown".
class DoubtfulSink : public Sink {
 public:
  DoubtfulSink(bool labels, bool first_commits, absl::Status later)
      : labels_(labels), first_commits_(first_commits), later_(std::move(later)) {}

  Capabilities capabilities() const override { return {.labels = labels_}; }

  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext&, const Waker&) override {
    return std::make_unique<DoubtfulInsert>(*this);
  }

  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override {
    if (!labels_) return Sink::Lookup(table, label);
    return LoadState{.phase = commits > 0 ? LoadState::Phase::kVisible : LoadState::Phase::kAbsent,
                     .receipt = stored_};
  }

  std::atomic<int> attempts = 0;
  std::atomic<int> commits = 0;

 private:
  struct NullWriter : Writer {
    absl::Status Write(Batch&, const Waker&) override { return absl::OkStatus(); }
  };
  struct DoubtfulInsert : Insert {
    explicit DoubtfulInsert(DoubtfulSink& owner) : sink(owner) {}
    absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override { return std::make_unique<NullWriter>(); }
    absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
      sink.stored_ = loads[0].receipt;
      const bool first = sink.attempts++ == 0;
      sink.commits += first ? sink.first_commits_ : sink.later_.ok();
      return first ? UnknownOutcomeError("no answer from the disk") : sink.later_;
    }
    DoubtfulSink& sink;
  };

  const bool labels_;
  const bool first_commits_;
  const absl::Status later_;
  Receipt stored_;
};

TEST_F(LoadFilesTest, RetriesAnUnknownOutcomeOnlyIfTheSinkStoresLabels) {
  struct Case {
    bool labels;
    bool first_commits;
    absl::Status later;
    Outcome outcome;
    int attempts;
    int commits;
  };
  options_.max_bad_rows = 1;
  for (const Case& test :
       {Case{true, true, {}, Outcome::kCommitted, 1, 1}, Case{true, false, {}, Outcome::kCommitted, 2, 1},
        Case{true, false, RefusedError("no"), Outcome::kUnknown, 2, 0},
        Case{false, true, {}, Outcome::kUnknown, 1, 1}}) {
    const auto sink = std::make_shared<DoubtfulSink>(test.labels, test.first_commits, test.later);
    client_.reset();
    ASSERT_OK_AND_ASSIGN(server_, Server::Start(sink, {.listen = ""}));
    ASSERT_OK_AND_ASSIGN(client_,
                         Client::Connect({.connector = [this] { return server_->ConnectLocally(); }}));
    const absl::StatusOr<Receipt> receipt = Load(Numbers(0, 3) + "short\n");
    EXPECT_EQ(OutcomeOf(receipt), test.outcome) << receipt.status();
    EXPECT_EQ(sink->attempts, test.attempts);
    EXPECT_EQ(sink->commits, test.commits);
    EXPECT_TRUE(!receipt.ok() || (receipt->rows == 3 && receipt->bad_rows == 1));
  }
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
