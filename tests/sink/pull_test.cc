#include "headrace/pull.h"

#include <thread>

#include "support/rig.h"

namespace headrace::test {
namespace {

class Pull : public Rig {
 protected:
  void SetUp() override {
    server_options.memory_bytes = 256 << 10;
    ASSERT_OK_AND_ASSIGN(server, Server::Start(source, server_options));
    const std::jthread opener([&] { stream = Open({.table = "t", .order = Order::kParallel}); });
    ASSERT_OK_AND_ASSIGN(incoming, source->Accept());
  }

  absl::StatusOr<std::optional<Batch>> Pop() { return incoming->PopBatch(); }

  std::shared_ptr<PullSink> source = std::make_shared<PullSink>();
  std::unique_ptr<Stream> stream;
  std::shared_ptr<Incoming> incoming;
};

TEST_F(Pull, ADuplicateMayBeFinishedEarlyAndNoTaskIsThenToldToCommit) {
  incoming->Finish(absl::OkStatus(), {.rows = 7, .duplicate = true});
  EXPECT_ERROR(incoming->TryPopBatch({}), "finished as a duplicate");
  ASSERT_OK(SendInParallel(*stream, 3, 30, 1000, 400));
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, stream->Commit());
  EXPECT_TRUE(receipt.duplicate && receipt.rows == 7);
  EXPECT_ERROR(incoming->TryPopBatch({}), "finished as a duplicate");
}

TEST_F(Pull, TasksDrainEveryBatchAndTheEngineDecidesTheReceipt) {
  EXPECT_EQ(incoming->context().spec.table, "t");
  ASSERT_OK(SendInParallel(*stream, 3, 300, 1000, 400));
  ASSERT_TRUE(IsBlocked(stream->TryCommit({}).status()));
  Rows rows(300'000);
  const auto drain = [&] {
    while (true) {
      ASSERT_OK_AND_ASSIGN(const auto batch, Pop());
      if (!batch) return;
      std::ranges::copy(RowsOf(*batch), rows.data() + batch->first_row);
    }
  };
  {
    const std::jthread tasks[] = {std::jthread(drain), std::jthread(drain), std::jthread(drain)};
  }
  EXPECT_EQ(rows, Iota(300'000));
  EXPECT_TRUE(IsBlocked(stream->TryCommit({}).status()));
  incoming->Finish(absl::OkStatus(), {.snapshot = 42});
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, stream->Commit());
  EXPECT_EQ(std::pair(receipt.rows, *receipt.snapshot), (std::pair<uint64_t, int64_t>(300'000, 42)));
}

TEST_F(Pull, ATaskThatHasGoneAwaySwallowsNoWakeUp) {
  Counter woken;
  ASSERT_TRUE(IsBlocked(incoming->TryPopBatch([] {}).status()));
  ASSERT_TRUE(IsBlocked(incoming->TryPopBatch([&] { woken.Add(); }).status()));
  ASSERT_OK(SendInParallel(*stream, 1, 1, 1, 1));
  woken.WaitFor(1);
  ASSERT_OK(Pop());

  ASSERT_TRUE(IsBlocked(source->TryAccept([] {}).status()));
  ASSERT_TRUE(IsBlocked(source->TryAccept([&] { woken.Add(); }).status()));
  const auto second = Open({.table = "second"});
  woken.WaitFor(2);
  EXPECT_EQ(source->TryAccept({}).value()->context().spec.table, "second");
}

TEST_F(Pull, AFailureWakesTheWaitingTasksWithItsCause) {
  Counter woken;
  ASSERT_TRUE(IsBlocked(incoming->TryPopBatch([&] { woken.Add(); }).status()));
  stream->Abort(absl::InternalError("the source broke"));
  woken.WaitFor(1);
  EXPECT_ERROR(Pop(), "the source broke");
}

TEST_F(Pull, ParkedBatchesKeepNoLaterOneOutUpToTheirLimit) {
  // Each batch is larger than a tenth of the server's credit.
  ASSERT_OK(SendInParallel(*stream, 1, 4000, 1500, 1500));
  std::vector<Batch> parked;
  while (parked.size() < 256) parked.push_back(*Pop().value());

  // From here on they count, so the client is slowed before the engine holds much more.
  const uint64_t uncounted = parked.back().first_row + parked.back().rows;
  parked.push_back(*Pop().value());
  while (true) {
    auto batch = incoming->TryPopBatch({});
    if (!batch.ok()) break;
    parked.push_back(**std::move(batch));
  }
  EXPECT_LE(8 * (parked.back().first_row + parked.back().rows - uncounted), server_options.memory_bytes);
}

TEST_F(Pull, AcceptLearnsThatTheServerHasStopped) {
  Counter woken;
  ASSERT_TRUE(IsBlocked(source->TryAccept([&] { woken.Add(); }).status()));
  const std::jthread blocked([&] { EXPECT_ERROR(source->Accept(), "the server has stopped"); });
  ASSERT_OK(server->Stop());
  EXPECT_EQ(woken.value(), 1);
  EXPECT_TRUE(absl::IsCancelled(source->TryAccept({}).status()));
}

TEST_F(Pull, ASinkThatServersShareStopsWithTheLastAndServesALaterOne) {
  ASSERT_OK_AND_ASSIGN(auto second, Server::Start(source, server_options));
  server.reset();
  EXPECT_TRUE(IsBlocked(source->TryAccept({}).status()));
  second.reset();
  EXPECT_TRUE(absl::IsCancelled(source->TryAccept({}).status()));
  ASSERT_OK_AND_ASSIGN(second, Server::Start(source, server_options));
  EXPECT_TRUE(IsBlocked(source->TryAccept({}).status()));
}

TEST_F(Pull, AStopEndsAWaitButNotTheLoad) {
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(source->Accept(stop.get_token()).status()));
  EXPECT_TRUE(absl::IsCancelled(incoming->PopBatch(stop.get_token()).status()));
  ASSERT_OK(SendInParallel(*stream, 1, 1, 10, 10));
  EXPECT_EQ(RowsOf(*Pop().value()), Iota(10));
}

TEST_F(Pull, TryOpenStreamWakesItsCallersOnceTheEngineHasAsked) {
  for (Ingest* const ingest : std::initializer_list<Ingest*>{client.get(), server.get()}) {
    OpeningStream opening;
    Counter woken;
    const auto open = [&] { return ingest->TryOpenStream({.table = "u"}, opening, [&] { woken.Add(); }); };
    ASSERT_TRUE(IsBlocked(open().status()) && IsBlocked(open().status()));
    ASSERT_OK_AND_ASSIGN(const auto accepted, source->Accept());
    woken.WaitFor(2);
    ASSERT_OK_AND_ASSIGN(const auto opened, open());
    EXPECT_EQ(opened->label(), accepted->context().spec.label);
    EXPECT_ERROR(open(), "has taken the stream");
  }
}

TEST_F(Pull, AStreamWhoseOpeningWasDroppedIsAborted) {
  {
    OpeningStream opening;
    ASSERT_TRUE(IsBlocked(client->TryOpenStream({.table = "u"}, opening, {}).status()));
  }
  EXPECT_ERROR(source->Accept().value()->PopBatch(), "the client gave up");
}

TEST_F(Pull, TheEnginesErrorReachesTheClient) {
  incoming->Finish(RefusedError("key 7 exists"));
  EXPECT_ERROR(stream->Commit(), "key 7 exists");
}

TEST_F(Pull, SuccessBeforeTheEndFailsTheLoad) {
  incoming->Finish(absl::OkStatus());
  EXPECT_ERROR(stream->Commit(), "before the end of its batches");
}

TEST_F(Pull, ALoadThatTheEngineHasNotAskedForDoesNotBegin) {
  client_options.timeout = absl::Milliseconds(50);
  EXPECT_ERROR(NewClient()->OpenStream({.table = "other"}), "waiting for the sink to begin the load");
}

TEST_F(Pull, DroppingALoadFailsIt) {
  incoming.reset();
  EXPECT_ERROR(stream->Commit(), "without Finish");
}

TEST_F(Pull, DroppingALoadAfterItsEndLeavesTheOutcomeUnknown) {
  ASSERT_TRUE(IsBlocked(stream->TryCommit({}).status()));
  ASSERT_OK_AND_ASSIGN(const auto end, Pop());
  ASSERT_FALSE(end.has_value());
  incoming.reset();
  EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kUnknown);
}

TEST_F(Pull, ABatchMayOutliveTheServer) {
  ASSERT_OK(SendInParallel(*stream, 1, 1, 10, 10));
  ASSERT_OK_AND_ASSIGN(const auto batch, Pop());
  server.reset();
  EXPECT_EQ(RowsOf(*batch), Iota(10));
  EXPECT_ERROR(Pop(), "the server is stopping");
}

TEST(Budget, BlocksUntilAReservationIsDropped) {
  Budget budget(100);
  ASSERT_OK_AND_ASSIGN(Reservation held, budget.TryReserve(70, {}));
  int wakes = 0;
  EXPECT_TRUE(IsBlocked(budget.TryReserve(31, [&] { ++wakes; }).status()));
  EXPECT_ERROR(budget.TryReserve(101, {}), "from a budget of 100 bytes");
  held.reset();
  EXPECT_EQ(wakes, 1);
  EXPECT_OK(budget.TryReserve(100, {}));
  EXPECT_EQ(budget.used(), 0);
}

}  // namespace
}  // namespace headrace::test
