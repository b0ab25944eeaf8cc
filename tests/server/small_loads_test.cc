// Client::Load and Server::Load, through real sockets into a sink.
#include <atomic>
#include <deque>
#include <random>
#include <thread>

#include <absl/time/clock.h>

#include "support/await.h"
#include "support/relay.h"

namespace headrace::test {
namespace {

using Call = RecordingSink::Call;
using Mode = MergeOptions::Mode;

class SmallLoads : public RelayedRig {
 protected:
  SmallLoads() {
    sink->declared.merged_commits = true;
    sink->hook = [this](Call call, const InsertContext&, const Waker& waker) {
      const std::lock_guard lock(mutex);
      if (call != Call::kCommit) return absl::OkStatus();
      if (!holding) return commit_error;
      held = waker;
      commits_held.Add();
      return Blocked();
    };
  }

  ~SmallLoads() override {
    client.reset();
    server.reset();
  }

  // Sends one row without waiting. Its result goes to the end of `results`.
  void Send(uint64_t row, LoadSpec spec = {.table = "t"}, MergeOptions merge = {}) {
    if (client == nullptr) client = NewClient();
    client->Load(std::move(spec), Numbers(row, 1), merge,
                 [this, &result = results.emplace_back()](absl::StatusOr<Receipt> answer) {
                   result = std::move(answer);
                   answers.Add();
                 });
  }

  // Sends row 0, and keeps its commit open, so that what follows fills the next pipe.
  void HoldFirstCommit() {
    holding = true;
    Send(0);
    commits_held.WaitFor(1);
  }

  // An async load is answered once it and all before it have arrived.
  void AwaitArrival() { ASSERT_OK(client->Load({.table = "t"}, {}, {.mode = Mode::kAsync})); }

  void Release() {
    const std::lock_guard lock(mutex);
    holding = false;
    held();
  }

  void AwaitAnswers() { answers.WaitFor(results.size()); }

  std::mutex mutex;
  bool holding = false;
  absl::Status commit_error;
  Waker held;
  Counter commits_held;
  std::deque<absl::StatusOr<Receipt>> results;
  Counter answers;
};

TEST_F(SmallLoads, FillTheNextPipeWhileOneCommitsAndKeepTheirOwnReceipts) {
  HoldFirstCommit();
  for (uint64_t row = 1; row < 100; ++row) Send(row, {.table = "t", .label = std::to_string(row)});
  AwaitArrival();
  EXPECT_EQ(client->Lookup("t", "7")->phase, LoadState::Phase::kRunning);
  EXPECT_ERROR(client->OpenStream({.table = "t", .label = "7"}), "in use by a running load");
  Release();
  AwaitAnswers();
  EXPECT_EQ(sink->RowsIn("t"), Iota(100));
  EXPECT_EQ(server->stats().merged_commits, 2);
  EXPECT_EQ(server->stats().memory_used, 0);
  ASSERT_OK(results[7]);
  EXPECT_EQ(results[7]->label, "7");
  EXPECT_EQ(results[7]->rows, 1);
  EXPECT_TRUE(results[7]->durable);
}

TEST_F(SmallLoads, OneThatItsCallerWroteLeavesTheConnectionFreeForTheNext) {
  // The one heartbeat goes at once, so no later one can wake the connection.
  server_options.lease = absl::Hours(1);
  client_options.stall_delay = absl::Milliseconds(2);
  client_options.connections = 1;
  client = NewClient();
  ASSERT_OK(client->Load({.table = "t"}, Numbers(0, 1)));
  holding = true;
  std::thread waiting([&] { EXPECT_OK(client->Load({.table = "t"}, Numbers(1, 1))); });
  commits_held.WaitFor(1);
  AwaitArrival();
  Release();
  waiting.join();
  EXPECT_EQ(sink->RowsIn("t"), Iota(2));
}

TEST_F(SmallLoads, AreMergedForASinkThatKnowsNothingOfMerging) {
  sink->declared = {};
  HoldFirstCommit();
  for (uint64_t row = 1; row < 10; ++row) Send(row);
  AwaitArrival();
  Release();
  AwaitAnswers();
  EXPECT_EQ(sink->RowsIn("t"), Iota(10));
  EXPECT_EQ(server->stats().merged_commits, 2);
  EXPECT_EQ(results[5].value().rows, 1);
}

TEST_F(SmallLoads, ASinkThatStoresOneLabelAtATimeGetsEachAlone) {
  sink->declared.merged_commits = false;
  for (const char* label : {"a", "b", "a"}) Send(results.size(), {.table = "t", .label = label});
  AwaitAnswers();
  EXPECT_EQ(OutcomeOf(results[2]), Outcome::kDuplicate);
  EXPECT_EQ(sink->RowsIn("t"), Iota(2));
}

TEST_F(SmallLoads, OneBadRequestOfAHundredFailsAlone) {
  HoldFirstCommit();
  for (uint64_t row = 1; row < 100; ++row) {
    Send(row);
    if (row == 41) Send(RecordingSink::kBadRow);
  }
  AwaitArrival();
  Release();
  AwaitAnswers();
  EXPECT_EQ(OutcomeOf(results[42]), Outcome::kRefused);
  EXPECT_ERROR(results[42], "row 1 is bad");
  EXPECT_EQ(std::ranges::count_if(results, [](const auto& result) { return result.ok(); }), 100);
  EXPECT_EQ(sink->RowsIn("t"), Iota(100));
}

TEST_F(SmallLoads, AnAsyncLoadThatFailsLaterTellsWhyByItsLabel) {
  commit_error = absl::DataLossError("the disk is on fire");
  Send(0, {.table = "t", .label = "early"}, {.mode = Mode::kAsync});
  Send(1);
  AwaitAnswers();
  EXPECT_FALSE(results[0].value().durable);
  EXPECT_EQ(OutcomeOf(results[1]), Outcome::kFailed);
  ASSERT_OK_AND_ASSIGN(const LoadState state, client->Lookup("t", "early"));
  EXPECT_EQ(state.phase, LoadState::Phase::kAbsent);
  EXPECT_ERROR(state.failure, "the disk is on fire");
  EXPECT_EQ(server->stats().async_loads_failed, 1);
}

TEST_F(SmallLoads, ALabelTwiceInFlightLoadsOnce) {
  HoldFirstCommit();
  Send(1, {.table = "t", .label = "same"});
  Send(1, {.table = "t", .label = "same"});
  Send(2);
  AwaitArrival();
  Release();
  AwaitAnswers();
  EXPECT_EQ(OutcomeOf(results[1]), Outcome::kCommitted);
  EXPECT_EQ(OutcomeOf(results[2]), Outcome::kDuplicate);
  EXPECT_EQ(sink->RowsIn("t"), Iota(3));
}

TEST_F(SmallLoads, AStreamCommitsAfterALoadThatWasAnsweredBeforeIt) {
  HoldFirstCommit();
  ASSERT_OK(client->Load({.table = "t"}, Numbers(1, 1), {.mode = Mode::kAsync}));
  std::jthread loader([&] {
    const auto stream = Open(Order::kSerial);
    EXPECT_OK(stream->NewProducer()->Append(Numbers(2, 1)));
    EXPECT_EQ(sink->RowsIn("t"), Iota(2));
    EXPECT_OK(stream->Commit());
  });
  while (server->stats().open_loads == 0) std::this_thread::yield();
  Release();
  loader.join();
  EXPECT_EQ(sink->RowsIn("t"), Iota(3));
}

TEST_F(SmallLoads, KeepTheirOrderThroughCutsABusyServerAndChangingOptions) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  limits = [&] { return std::pair<size_t, size_t>(500 + random() % 60'000, 200 + random() % 9000); };
  server_options.memory_bytes = 256 << 10;
  sink->declared.max_open_loads = 1;
  HoldFirstCommit();
  for (uint64_t row = 1; row < 1000; ++row) {
    Send(row, {.table = "t", .metadata = {{"option", std::to_string(row / 7 % 3)}}},
         {.mode = row % 11 == 0 ? Mode::kAsync : Mode::kSync});
  }
  while (server->stats().busy_answers == 0) std::this_thread::yield();
  Release();
  AwaitAnswers();
  ASSERT_OK(client->Load({.table = "t"}, Numbers(1000, 1)));
  for (const auto& result : results) ASSERT_EQ(OutcomeOf(result), Outcome::kCommitted) << result.status();
  EXPECT_EQ(sink->RowsIn("t"), Iota(1001));
  EXPECT_GT(client->stats().reconnects, 0);
  EXPECT_LE(server->stats().memory_peak, server_options.memory_bytes);
  client.reset();
}

class SmallLoadsAcrossARestart : public SmallLoads, public testing::WithParamInterface<bool> {};

TEST_P(SmallLoadsAcrossARestart, ALostAnswerIsSettledByTheLabelOrCalledUnknown) {
  const bool labels = sink->declared.labels = GetParam();
  HoldFirstCommit();
  CutAll(true);
  Release();
  ASSERT_OK(server->Stop(absl::Minutes(1)));
  StartServer();
  CutAll(false);
  AwaitAnswers();
  EXPECT_EQ(OutcomeOf(results[0]), labels ? Outcome::kCommitted : Outcome::kUnknown);
  EXPECT_EQ(sink->RowsIn("t"), Iota(1));
}

INSTANTIATE_TEST_SUITE_P(Labels, SmallLoadsAcrossARestart, testing::Bool());

TEST_F(SmallLoads, AFullClientSaysBusyToTheFormThatCannotWait) {
  client_options.memory_bytes = 64 << 10;
  HoldFirstCommit();
  while (answers.value() == 0) Send(results.size());
  EXPECT_ERROR(results.back(), "busy, retry");
  std::jthread waiter([&] { EXPECT_OK(client->Load({.table = "t"}, Numbers(results.size() - 1, 1))); });
  Release();
  waiter.join();
  EXPECT_EQ(sink->RowsIn("t"), Iota(results.size()));
}

TEST_F(SmallLoads, OneThatIsTooLargeIsRefusedWithTheLimit) {
  server_options.memory_bytes = 1 << 20;
  client = NewClient();
  for (const uint64_t rows : {20'000, 200'000}) {
    EXPECT_ERROR(client->Load({.table = "t"}, Numbers(0, rows)), "(max_load_bytes); send it as a stream");
  }
  EXPECT_OK(client->Load({.table = "t"}, Numbers(0, server->max_load_bytes() / 8)));
}

TEST_F(SmallLoads, AStopFailsWhatWaitsAndCallsAnOpenCommitUnknown) {
  client_options.connector = nullptr;
  HoldFirstCommit();
  Send(1);
  AwaitArrival();
  EXPECT_OK(server->Stop());
  AwaitAnswers();
  EXPECT_EQ(OutcomeOf(results[0]), Outcome::kUnknown);
  EXPECT_EQ(OutcomeOf(results[1]), Outcome::kFailed);
  EXPECT_EQ(sink->RowsIn("t"), Iota(0));
}

TEST_F(SmallLoads, ATableWhoseSinkIsStuckLeavesRoomForOthers) {
  server_options.memory_bytes = 256 << 10;
  HoldFirstCommit();
  for (uint64_t row = 1; row < 200; ++row) Send(row);
  while (server->stats().busy_answers == 0) std::this_thread::yield();
  {
    const std::lock_guard lock(mutex);
    holding = false;
  }
  EXPECT_OK(NewClient()->Load({.table = "other"}, Numbers(0, 1)));
  Release();
  AwaitAnswers();
  EXPECT_EQ(sink->RowsIn("t"), Iota(200));
}

TEST_F(SmallLoads, ABatchThatTheSinkKeepsStaysInTheBudget) {
  Batch kept;
  const auto keep = [&](const LoadSpec&, Batch& batch) {
    kept = std::move(batch);
    return absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(server, Server::Start(MakeSink(keep), server_options));
  ASSERT_OK(NewClient()->Load({.table = "t"}, Numbers(0, 1000)));
  EXPECT_GE(server->stats().memory_used, 8000);
  kept = {};
  while (server->stats().memory_used > 0) std::this_thread::yield();
}

TEST_F(SmallLoads, AnAsyncLoadOfOtherDataUnderAUsedLabelIsNotTakenForLoaded) {
  sink->declared.merged_commits = false;
  Send(0, {.table = "t", .label = "day", .fingerprint = "a"});
  Send(1, {.table = "t", .label = "day", .fingerprint = "b"}, {.mode = Mode::kAsync});
  Send(1);
  AwaitAnswers();
  EXPECT_ERROR(client->Lookup("t", "day")->failure, "different data");
}

TEST_F(SmallLoads, AHostSubmitsThemWithoutASocket) {
  StartServer();
  const Chunk first = Numbers(0, 2);
  const Chunk second = Numbers(2, 3);
  server->Load({.table = "t"}, {.rows = 5, .ranges = {first.ranges[0], second.ranges[0]}}, {},
               [&](const absl::StatusOr<Receipt>& result) { answers.Add(result.value().rows); });
  answers.WaitFor(5);
  EXPECT_EQ(sink->RowsIn("t"), Iota(5));
}

TEST_F(SmallLoads, GoOnBesideStreamsThatHoldAllTheirCreditAndIdleStreamsGiveItBack) {
  server_options.memory_bytes = size_t{4} << 20;
  client_options.stall_delay = absl::Milliseconds(20);
  std::vector<std::unique_ptr<Stream>> streams;
  std::vector<std::unique_ptr<Producer>> producers;
  for (int i = 0; i < 40; ++i) {
    streams.push_back(Open({.table = "paused"}));
    if (i % 2 == 1) streams.back() = server->OpenStream({.table = "paused"}).value();
    ASSERT_OK(producers.emplace_back(streams.back()->NewProducer())->Append(Numbers(i, 1)));
    ASSERT_OK(server->Load({.table = "t"}, Numbers(i, 1)));
  }
  EXPECT_EQ(server->stats().busy_answers, 0);
  AwaitCondition([&] { return server->stats().memory_used == 0; });

  for (size_t i = 0; i < streams.size(); ++i) {
    ASSERT_OK(producers[i]->Append(Numbers(0, 1000)));
    ASSERT_OK_AND_ASSIGN(const Receipt receipt, streams[i]->Commit());
    EXPECT_EQ(receipt.rows, 1001);
  }
}

TEST_F(SmallLoads, GoOnWhileTheWritesOfManyStreamsStall) {
  constexpr int kStreams = 12;
  Counter stalled;
  Counter may_go_on;
  sink->hook = [&](Call call, const InsertContext& context, const Waker&) {
    if (call != Call::kWrite || context.spec.table != "stalled") return absl::OkStatus();
    stalled.Add();
    may_go_on.WaitFor(1);
    return absl::OkStatus();
  };
  std::vector<std::unique_ptr<Stream>> streams(kStreams);
  for (auto& stream : streams) stream = Open({.table = "stalled"});
  for (auto& stream : streams) ASSERT_OK(stream->NewProducer()->Append(Numbers(0, 1)));
  stalled.WaitFor(kStreams);

  EXPECT_OK(client->Load({.table = "t"}, Numbers(0, 1)));
  EXPECT_GT(server->stats().longest_sink_call, absl::ZeroDuration());
  may_go_on.Add();
  for (auto& stream : streams) EXPECT_OK(stream->Commit());
}

}  // namespace
}  // namespace headrace::test
