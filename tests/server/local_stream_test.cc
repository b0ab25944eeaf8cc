// Server::OpenStream: streams from the server's own process.
#include <future>
#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "support/await.h"
#include "support/rig.h"

namespace headrace::test {
namespace {

using Call = RecordingSink::Call;

class LocalStreams : public Rig {
 protected:
  static constexpr size_t kMemory = 256 << 10;
  static constexpr uint64_t kChunkRows = 500;

  LocalStreams() {
    server_options.listen = "";
    server_options.memory_bytes = kMemory;
  }
  ~LocalStreams() override {
    release.Add();
    server.reset();
  }

  std::unique_ptr<Stream> OpenLocal(Order order, const std::string& label = "") {
    if (server == nullptr) StartServer();
    return server->OpenStream({.table = "t", .order = order, .label = label}).value();
  }

  void StickIn(Call stuck) {
    sink->hook = [this, stuck](Call call, const InsertContext&, const Waker&) {
      if (call != stuck) return absl::OkStatus();
      entered.Add();
      release.WaitFor(1);
      return absl::OkStatus();
    };
  }

  static absl::Status SendBatch(Producer& producer, uint64_t index, uint64_t rows) {
    HEADRACE_RETURN_IF_ERROR(producer.BeginBatch(index));
    for (uint64_t row = 0; row < rows; row += kChunkRows)
      HEADRACE_RETURN_IF_ERROR(producer.Append(Numbers(index * rows + row, kChunkRows)));
    return producer.EndBatch();
  }

  Counter entered;
  Counter release;
};

TEST_F(LocalStreams, ManyProducersKeepSourceOrderWithinTheMemoryAndUseNoConnection) {
  const auto stream = OpenLocal(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 6, 60, 20'000, kChunkRows));
  EXPECT_EQ(server->stats().connections, 0);
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, stream->Commit());
  EXPECT_EQ(receipt.rows, 1'200'000);
  EXPECT_TRUE(sink->RowsIn("t") == Iota(1'200'000));
  EXPECT_LE(server->stats().memory_peak, kMemory);
}

TEST_F(LocalStreams, SeveralAtOnceShareTheMemory) {
  StartServer();
  std::vector<std::jthread> loaders;
  for (const char* table : {"a", "b", "c", "d", "e"}) {
    loaders.emplace_back([this, table] {
      const auto stream = server->OpenStream({.table = table, .order = Order::kParallel}).value();
      EXPECT_OK(SendInParallel(*stream, 3, 20, 10'000, kChunkRows));
      EXPECT_OK(stream->Commit());
      EXPECT_TRUE(sink->RowsIn(table) == Iota(200'000));
    });
  }
  loaders.clear();
  EXPECT_LE(server->stats().memory_peak, kMemory);
}

TEST_F(LocalStreams, OneProducerMaySendItsBatchesBackwards) {
  const auto stream = OpenLocal(Order::kParallel);
  const auto producer = stream->NewProducer();
  for (const uint64_t index : {3, 2, 1, 0}) ASSERT_OK(SendBatch(*producer, index, 30'000));
  ASSERT_OK(stream->Commit());
  EXPECT_TRUE(sink->RowsIn("t") == Iota(120'000));
  EXPECT_GT(server->stats().bytes_spilled, kMemory);
}

TEST_F(LocalStreams, LaterBatchesSpillWhileTheHeadIsSilent) {
  const auto stream = OpenLocal(Order::kParallel);
  const auto silent = stream->NewProducer();
  ASSERT_OK(silent->BeginBatch(0));
  ASSERT_OK(SendBatch(*stream->NewProducer(), 1, 100'000));
  ASSERT_OK(SendBatch(*silent, 0, 100'000));
  ASSERT_OK(stream->Commit());
  EXPECT_TRUE(sink->RowsIn("t") == Iota(200'000));
}

TEST_F(LocalStreams, AWatermarkOrTheCommitClosesGapsInTheIndexes) {
  const auto stream = OpenLocal(Order::kParallel);
  const auto producer = stream->NewProducer();
  ASSERT_OK(producer->BeginBatch(10, /*watermark=*/10));
  ASSERT_OK(producer->Append(Numbers(0, 5)));
  sink->rows_written.WaitFor(5);
  ASSERT_OK(producer->BeginBatch(1000));
  ASSERT_OK(producer->Append(Numbers(5, 5)));
  ASSERT_OK(producer->EndBatch());
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(10));
}

// Keeps the chunks that it is given.
class KeepingSink final : public Sink {
 public:
  explicit KeepingSink(bool scattered) : scattered_(scattered) {}

  Capabilities capabilities() const override { return {.scattered_chunks = scattered_}; }
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override {
    return inner_->Begin(context, waker);
  }

  std::vector<Chunk> received;

 private:
  const bool scattered_;
  const std::shared_ptr<Sink> inner_ = MakeSink([this](const LoadSpec&, Batch& batch) {
    received.insert(received.end(), batch.chunks.begin(), batch.chunks.end());
    return absl::OkStatus();
  });
};

TEST_F(LocalStreams, AChunkIsCopiedOnlyIfTheSinkCannotTakeItAsItIs) {
  for (const bool scattered : {false, true}) {
    const auto keeper = std::make_shared<KeepingSink>(scattered);
    server = Server::Start(keeper, {.listen = ""}).value();
    Chunk whole = Numbers(0, 4000);
    const std::string_view bytes = whole.ranges[0];
    const std::weak_ptr<const void> owner = whole.owner;
    const auto stream = OpenLocal(Order::kSerial);
    const auto producer = stream->NewProducer();
    ASSERT_OK(producer->Append({.rows = 3999, .ranges = {bytes.substr(8)}, .owner = whole.owner}));
    ASSERT_OK(producer->Append(
        {.rows = 4000, .ranges = {bytes.substr(16), bytes.substr(0, 16)}, .owner = whole.owner}));
    ASSERT_OK(producer->Append(whole));
    ASSERT_OK(stream->Commit());
    ASSERT_OK(server->Load({.table = "t"}, std::move(whole)));

    const std::vector<Chunk>& received = keeper->received;
    ASSERT_EQ(received.size(), 4);
    EXPECT_EQ(received[0].ranges[0].data() == bytes.data() + 8, scattered);
    EXPECT_EQ(received[0].ranges[0], bytes.substr(8));
    EXPECT_EQ(received[1].ranges.size(), scattered ? 2 : 1);
    const std::vector<std::string> ranges(received[1].ranges.begin(), received[1].ranges.end());
    EXPECT_EQ(absl::StrJoin(ranges, ""), std::string(bytes.substr(16)).append(bytes.substr(0, 16)));
    EXPECT_EQ(received[2].ranges[0].data(), bytes.data());
    EXPECT_EQ(received[3].ranges[0].data(), bytes.data());
    keeper->received.clear();
    AwaitCondition([&] { return owner.expired(); });
  }
}

TEST_F(LocalStreams, ALabelCommitsOnce) {
  for (const bool is_repeat : {false, true}) {
    const auto stream = OpenLocal(Order::kSerial, "once");
    EXPECT_EQ(stream->duplicate().has_value(), is_repeat);
    ASSERT_OK(stream->NewProducer()->Append(Numbers(0, 5)));
    EXPECT_EQ(stream->Commit().value().duplicate, is_repeat);
  }
  EXPECT_EQ(sink->RowsIn("t"), Iota(5));
}

TEST_F(LocalStreams, AnErrorOfTheSinkReachesTheProducers) {
  const auto stream = OpenLocal(Order::kSerial);
  const auto producer = stream->NewProducer();
  absl::Status status = producer->Append(Numbers(RecordingSink::kBadRow, 1));
  while (status.ok()) status = producer->Append(Numbers(0, kChunkRows));
  EXPECT_ERROR(status, "row 1 is bad");
  EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kRefused);
}

TEST_F(LocalStreams, AStuckSinkTimesTheProducerOut) {
  StickIn(Call::kWrite);
  server_options.timeout = absl::Milliseconds(200);
  const auto stream = OpenLocal(Order::kParallel);
  const absl::Status status = SendBatch(*stream->NewProducer(), 0, 1'000'000);
  EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
  EXPECT_ERROR(status, "the sink to make room");
}

TEST_F(LocalStreams, AbortWakesABlockedProducerAndRollsBack) {
  StickIn(Call::kWrite);
  const auto stream = OpenLocal(Order::kParallel);
  auto sent = std::async([&] { return SendBatch(*stream->NewProducer(), 0, 1'000'000); });
  AwaitCondition([&] { return !stream->waiting_for().empty(); });
  stream->Abort(absl::CancelledError("no more"));
  EXPECT_ERROR(sent.get(), "no more");
  release.Add();
  sink->aborts.WaitFor(1);
}

TEST_F(LocalStreams, AnAbortDuringTheCommitMakesTheOutcomeUnknown) {
  StickIn(Call::kCommit);
  const auto stream = OpenLocal(Order::kSerial);
  ASSERT_TRUE(IsBlocked(stream->TryCommit({}).status()));
  entered.WaitFor(1);
  stream->Abort();
  EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kUnknown);
}

TEST_F(LocalStreams, NoDestructorCommitsAndAStreamMayOutliveItsServer) {
  auto dropped = OpenLocal(Order::kSerial);
  const auto orphan = OpenLocal(Order::kSerial);
  const auto producer = orphan->NewProducer();
  ASSERT_OK(dropped->NewProducer()->Append(Numbers(0, 5)));
  ASSERT_OK(producer->Append(Numbers(0, 5)));
  dropped.reset();
  sink->aborts.WaitFor(1);
  server.reset();
  EXPECT_ERROR(producer->Append(Numbers(0, 5)), "the server is stopping");
  EXPECT_ERROR(orphan->Commit(), "the server is stopping");
  EXPECT_EQ(sink->RowsIn("t"), Rows{});
}

}  // namespace
}  // namespace headrace::test
