// Sinks that fail or block, and either side going away.
#include <atomic>
#include <stdexcept>
#include <thread>

#include "support/rig.h"

namespace headrace::test {
namespace {

using Call = RecordingSink::Call;

class FailingSink : public Rig, public testing::WithParamInterface<std::tuple<Call, bool>> {};

TEST_P(FailingSink, FailsThatLoadAloneWithItsMessage) {
  sink->hook = [](Call call, const InsertContext& context, const Waker&) {
    if (call != std::get<0>(GetParam()) || context.spec.table != "t") return absl::OkStatus();
    if (std::get<1>(GetParam())) throw std::runtime_error("the disk is on fire");
    return absl::InternalError("the disk is on fire");
  };
  server_options.memory_bytes = client_options.memory_bytes = 256 << 10;
  client = NewClient();
  const auto load = [&]() -> absl::StatusOr<Receipt> {
    HEADRACE_ASSIGN_OR_RETURN(const auto stream,
                              client->OpenStream({.table = "t", .order = Order::kParallel}));
    HEADRACE_RETURN_IF_ERROR(SendInParallel(*stream, 4, 100, 2000, 500));
    return stream->Commit();
  };
  const auto result = load();
  EXPECT_ERROR(result, "the disk is on fire");
  // An exception from Commit may have come after the commit, and a label that is absent may yet appear.
  const bool commit_threw = GetParam() == std::tuple(Call::kCommit, true);
  EXPECT_EQ(OutcomeOf(result), commit_threw ? Outcome::kUnknown : Outcome::kFailed);
  if (std::get<0>(GetParam()) != Call::kBegin) sink->aborts.WaitFor(1);
  EXPECT_EQ(sink->RowsIn("t"), Rows{});
  ExpectServerWorks();
}

INSTANTIATE_TEST_SUITE_P(InEachCall, FailingSink,
                         testing::Combine(testing::Values(Call::kBegin, Call::kNewWriter, Call::kWrite,
                                                          Call::kClose, Call::kCommit),
                                          testing::Bool()));

class Failures : public Rig {
 protected:
  ~Failures() override {
    // The hook points into this object.
    release.Add();
    client.reset();
    server.reset();
  }

  void FailIn(Call failing, const absl::Status& error) {
    sink->hook = [=](Call call, const InsertContext&, const Waker&) {
      return call == failing ? error : absl::OkStatus();
    };
  }

  void StickIn(Call stuck) {
    sink->hook = [this, stuck](Call call, const InsertContext&, const Waker&) {
      if (call != stuck) return absl::OkStatus();
      entered.Add();
      release.WaitFor(1);
      return absl::OkStatus();
    };
  }

  Counter entered;
  Counter release;
};

TEST_F(Failures, AnErrorWithoutAMessageGetsOne) {
  FailIn(Call::kCommit, absl::DataLossError(""));
  EXPECT_ERROR(Open(Order::kSerial)->Commit(), "DATA_LOSS");
}

TEST_F(Failures, ARefusalStaysARefusal) {
  FailIn(Call::kCommit, RefusedError("key 7 exists"));
  EXPECT_EQ(OutcomeOf(Open(Order::kSerial)->Commit()), Outcome::kRefused);
}

TEST_F(Failures, ASinkThatCannotTellMakesTheOutcomeUnknown) {
  FailIn(Call::kCommit, UnknownOutcomeError("the database hung up"));
  EXPECT_EQ(OutcomeOf(Open(Order::kSerial)->Commit()), Outcome::kUnknown);
}

TEST_F(Failures, ACommitThatThrowsAfterItTookEffectIsSettledByItsLabel) {
  sink->hook = [](Call call, const InsertContext&, const Waker&) {
    if (call == Call::kAfterCommit) throw std::runtime_error("too late");
    return absl::OkStatus();
  };
  ExpectServerWorks();
}

TEST_F(Failures, WhatAnotherServerStoredUnderTheLabelDuringAnUnknownCommitIsNotOurs) {
  // The table's name says what the other server has done. It has loaded just as many rows and bytes.
  sink->hook = [this](Call call, const InsertContext& context, const Waker&) {
    if (call != Call::kCommit) return absl::OkStatus();
    using Phase = LoadState::Phase;
    sink->StoreLabel(context.spec.table,
                     {.phase = context.spec.table == "prepared" ? Phase::kPrepared : Phase::kVisible,
                      .receipt = {.label = context.spec.label, .rows = 5, .bytes = 40, .attempt = 1}});
    return UnknownOutcomeError("the database hung up");
  };
  const auto stream_into = [&](const std::string& table) {
    const auto stream = Open({.table = table, .label = "stream"});
    EXPECT_OK(stream->NewProducer()->Append(Numbers(0, 5)));
    return stream->Commit();
  };
  const auto small_load_into = [&](const std::string& table) {
    return client->Load({.table = table, .label = "small"}, Numbers(0, 5));
  };
  EXPECT_ERROR(stream_into("prepared"), "belongs to a prepared load");
  EXPECT_ERROR(small_load_into("prepared"), "belongs to a prepared load");
  EXPECT_EQ(OutcomeOf(stream_into("committed")), Outcome::kDuplicate);
  EXPECT_EQ(OutcomeOf(small_load_into("committed")), Outcome::kDuplicate);
}

TEST_F(Failures, WithoutLabelsACommitThatThrowsMakesTheOutcomeUnknown) {
  sink->declared.labels = false;
  sink->hook = [](Call call, const InsertContext&, const Waker&) {
    if (call == Call::kAfterCommit) throw std::runtime_error("too late");
    return absl::OkStatus();
  };
  EXPECT_EQ(OutcomeOf(Open(Order::kSerial)->Commit()), Outcome::kUnknown);
}

TEST_F(Failures, BlockedCallsAreRepeatedWhenTheirWakerFires) {
  // Every other call is blocked, and woken from inside the call or from another thread.
  std::atomic<int> calls = 0;
  sink->hook = [&](Call call, const InsertContext&, const Waker& waker) {
    if (call != Call::kBegin && call != Call::kWrite && call != Call::kCommit) return absl::OkStatus();
    const int number = calls++;
    if (number % 2 == 1) return absl::OkStatus();
    number % 4 == 0 ? waker() : std::thread(waker).join();
    return Blocked();
  };
  server_options.batch_bytes = 8000;
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 2, 100, 1000, 1000));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(100'000));
  EXPECT_GE(calls, 203);
}

TEST_F(Failures, LoadsQueueForASinkThatTakesOneAtATime) {
  sink->declared.max_open_loads = 1;
  const auto first = Open(Order::kSerial);
  Counter opened;
  client->OpenStream({.table = "t"}, [&](const absl::StatusOr<std::unique_ptr<Stream>>& second) {
    EXPECT_OK(second);
    EXPECT_EQ(sink->RowsIn("t"), Iota(5));
    opened.Add();
  });
  ASSERT_OK(first->NewProducer()->Append(Numbers(0, 5)));
  ASSERT_OK(first->Commit());
  opened.WaitFor(1);
}

TEST_F(Failures, NoDestructorCommits) {
  auto dropped = Open(Order::kSerial);
  const auto orphan = Open(Order::kSerial);
  const auto producer = orphan->NewProducer();
  ASSERT_OK(dropped->NewProducer()->Append(Numbers(0, 5)));
  ASSERT_OK(producer->Append(Numbers(0, 5)));
  sink->rows_written.WaitFor(10);
  dropped.reset();
  sink->aborts.WaitFor(1);
  client.reset();
  sink->aborts.WaitFor(2);
  EXPECT_ERROR(producer->Append(Numbers(0, 5)), "the client was closed");
  EXPECT_ERROR(orphan->Commit(), "the client was closed");

  const auto cut_off = Open(Order::kSerial);
  server.reset();
  EXPECT_EQ(sink->aborts.value(), 3);
  EXPECT_EQ(sink->RowsIn("t"), Rows{});
}

TEST_F(Failures, StopWakesBlockedProducersAndReturnsThoughTheSinkIsStuck) {
  StickIn(Call::kWrite);
  server_options.memory_bytes = client_options.memory_bytes = 256 << 10;
  const auto stream = Open(Order::kParallel);
  std::jthread producer(
      [&] { EXPECT_ERROR(SendInParallel(*stream, 2, 1000, 1000, 1000), "the server is stopping"); });
  entered.WaitFor(1);
  EXPECT_ERROR(server->Stop(), "a call into its sink has not returned");
  producer.join();
  release.Add();
  sink->aborts.WaitFor(1);
}

TEST_F(Failures, StopAsksALongCallToReturn) {
  sink->hook = [&](Call, const InsertContext& context, const Waker&) {
    const std::stop_callback on_stop(context.stop, [&] { release.Add(); });
    entered.Add();
    release.WaitFor(1);
    return absl::CancelledError("asked to stop");
  };
  client = NewClient();
  std::jthread opener([&] { EXPECT_ERROR(client->OpenStream({.table = "t"}), "the server is stopping"); });
  entered.WaitFor(1);
  server->Stop().IgnoreError();
  release.WaitFor(1);
}

TEST_F(Failures, StopWithGraceFinishesOpenLoadsAndRefusesNewOnes) {
  const auto stream = Open(Order::kSerial);
  std::jthread stopper([&] { EXPECT_OK(server->Stop(absl::Minutes(1))); });
  absl::Status refusal;
  while (refusal.ok()) refusal = client->OpenStream({.table = "other"}).status();
  EXPECT_ERROR(refusal, "the server is stopping");
  ASSERT_OK(stream->NewProducer()->Append(Numbers(0, 5)));
  EXPECT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(5));
}

TEST_F(Failures, StopDuringABlockedCommitMakesTheOutcomeUnknown) {
  sink->hook = [&](Call call, const InsertContext&, const Waker&) {
    if (call != Call::kCommit) return absl::OkStatus();
    entered.Add();
    return Blocked();
  };
  const auto stream = Open(Order::kSerial);
  ASSERT_TRUE(IsBlocked(stream->TryCommit({}).status()));
  entered.WaitFor(1);
  server->Stop().IgnoreError();
  EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kUnknown);
}

TEST_F(Failures, ClosingTheClientDuringACommitMakesTheOutcomeUnknownAndNamesTheLabel) {
  StickIn(Call::kCommit);
  const auto stream = Open({.table = "t", .label = "day"});
  ASSERT_OK(stream->NewProducer()->Append(Numbers(0, 5)));
  std::jthread committer([&] {
    const auto result = stream->Commit();
    EXPECT_EQ(OutcomeOf(result), Outcome::kUnknown);
    EXPECT_ERROR(result, "\"day\"");
  });
  entered.WaitFor(1);
  client->Close();
  committer.join();
  release.Add();
  EXPECT_OK(server->Stop(absl::Minutes(1)));
  EXPECT_EQ(sink->RowsIn("t"), Iota(5));
}

TEST_F(Failures, ClosingTheClientWakesAnOpenThatWaits) {
  StickIn(Call::kBegin);
  client = NewClient();
  std::jthread opener([&] { EXPECT_ERROR(client->OpenStream({.table = "t"}), "the client was closed"); });
  entered.WaitFor(1);
  client->Close();
  opener.join();
  release.Add();
  sink->aborts.WaitFor(1);
}

TEST_F(Failures, ALogCallbackGetsPrintableLines) {
  std::string line;
  server_options.log.callback = [&](LogLevel level, std::string_view text) {
    if (level == LogLevel::kInfo) line = text;
  };
  ASSERT_OK(Open({.table = "a\nb", .label = "l"})->Commit());
  server.reset();
  EXPECT_EQ(line, "load \"l\" into \"a\\nb\" committed 0 rows");
}

}  // namespace
}  // namespace headrace::test
