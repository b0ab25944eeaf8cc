#include <algorithm>
#include <cstring>

#include <gmock/gmock.h>

#include "headrace/client.h"
#include "headrace/server.h"
#include "headrace/testing.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

using testing::IsEmpty;

enum class Flaw {
  kNone,
  kPlacesBatchesBackwards,
  kKeepsBatches,
  kCommitsInItsDestructor,
  kForgetsLabels,
  kTrustsTheServerWithLabels,
  kChecksLabelsOnlyInBegin,
  kIgnoresPositions,
  kAppendsForReplace,
  kCommitsPreparedBackwards,
};

// A MemorySink with one thing wrong.
class FlawedSink final : public Sink {
 public:
  explicit FlawedSink(Flaw flaw) : flaw_(flaw) {}

  Capabilities capabilities() const override { return inner.capabilities(); }
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override {
    if (flaw_ == Flaw::kChecksLabelsOnlyInBegin &&
        inner.Lookup(context.spec.table, context.spec.label)->phase != LoadState::Phase::kAbsent) {
      return RefusedError("the label is taken");
    }
    InsertContext changed = context;
    changed.spec.replace &= flaw_ != Flaw::kAppendsForReplace;
    HEADRACE_ASSIGN_OR_RETURN(auto insert, inner.Begin(changed, waker));
    return std::make_unique<FlawedInsert>(flaw_, std::move(insert));
  }
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override {
    return flaw_ == Flaw::kForgetsLabels ? LoadState() : inner.Lookup(table, label);
  }
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override {
    return inner.ReadPosition(table, name);
  }
  absl::StatusOr<std::vector<Receipt>> CommitPrepared(const std::string& table,
                                                      const std::vector<std::string>& labels) override {
    if (flaw_ != Flaw::kCommitsPreparedBackwards) return inner.CommitPrepared(table, labels);
    return inner.CommitPrepared(table, {labels.rbegin(), labels.rend()});
  }
  absl::Status AbortPrepared(const std::string& table, const std::string& label) override {
    return inner.AbortPrepared(table, label);
  }
  absl::StatusOr<std::vector<LoadState>> ListPrepared(const std::string& table) override {
    return inner.ListPrepared(table);
  }

  MemorySink inner;

 private:
  struct FlawedInsert final : Insert {
    struct FlawedWriter final : Writer {
      explicit FlawedWriter(FlawedInsert& owner) : insert(owner) {}
      absl::Status Write(Batch& batch, const Waker& waker) override {
        if (insert.flaw == Flaw::kKeepsBatches) insert.kept.push_back(batch);
        if (insert.flaw == Flaw::kPlacesBatchesBackwards) std::ranges::reverse(batch.chunks);
        insert.rows += batch.rows;
        return (*insert.inner->NewWriter())->Write(batch, waker);
      }
      FlawedInsert& insert;
    };

    FlawedInsert(Flaw its_flaw, std::unique_ptr<Insert> real) : flaw(its_flaw), inner(std::move(real)) {}
    ~FlawedInsert() override {
      PendingLoad load = {.receipt = {.rows = rows}};
      if (flaw == Flaw::kCommitsInItsDestructor && !ended) inner->Commit({&load, 1}, nullptr).IgnoreError();
    }
    absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
      return std::make_unique<FlawedWriter>(*this);
    }
    absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
      ended = true;
      for (PendingLoad& load : loads) {
        if (flaw == Flaw::kTrustsTheServerWithLabels && load.receipt.rows > 1000) load.receipt.label += "'";
        if (flaw == Flaw::kChecksLabelsOnlyInBegin && load.receipt.rows == 4) load.receipt.label += "'";
        if (flaw == Flaw::kIgnoresPositions) load.position.reset();
      }
      return inner->Commit(loads, waker);
    }
    absl::Status Prepare(PendingLoad& load, absl::Time expires, const Waker& waker) override {
      ended = true;
      return inner->Prepare(load, expires, waker);
    }
    void Abort(const absl::Status&) override { ended = true; }

    Flaw flaw;
    std::unique_ptr<Insert> inner;
    std::vector<Batch> kept;
    uint64_t rows = 0;
    bool ended = false;
  };

  Flaw flaw_;
};

// The names of the checks that fail, each with its error.
std::map<std::string, absl::Status> FailedChecks(std::shared_ptr<Sink> sink, const MemorySink& tables,
                                                 absl::Duration patience = absl::Seconds(60)) {
  const auto encode = [](std::span<const int64_t> numbers) {
    return Chunk::FromString(numbers.size(),
                             {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
  };
  const auto read = [&](const std::string& table) {
    std::vector<int64_t> numbers;
    for (const Chunk& chunk : tables.Chunks(table)) {
      numbers.resize(numbers.size() + chunk.rows);
      std::memcpy(&numbers[numbers.size() - chunk.rows], chunk.ranges[0].data(), chunk.size());
    }
    return numbers;
  };
  std::map<std::string, absl::Status> failed;
  for (const ConformanceResult& result :
       CheckConformance({.sink = std::move(sink), .encode = encode, .read = read, .patience = patience})) {
    EXPECT_FALSE(result.skipped) << result.check;
    if (!result.status.ok()) failed[result.check] = result.status;
  }
  return failed;
}

TEST(Conformance, PassesTheMemorySink) {
  const auto sink = std::make_shared<MemorySink>();
  EXPECT_THAT(FailedChecks(sink, *sink), IsEmpty());
}

TEST(Conformance, FindsEachFlawOfABrokenSink) {
  const auto sound = std::make_shared<FlawedSink>(Flaw::kNone);
  EXPECT_THAT(FailedChecks(sound, sound->inner), IsEmpty());
  const std::pair<Flaw, std::string> flaws[] = {
      {Flaw::kPlacesBatchesBackwards, "KeepsSourceOrder"},
      {Flaw::kKeepsBatches, "LoadsMoreThanTheServersMemory"},
      {Flaw::kCommitsInItsDestructor, "ShowsNothingUntilCommit"},
      {Flaw::kForgetsLabels, "RemembersLabels"},
      {Flaw::kTrustsTheServerWithLabels, "CommitsALabelOnlyOnce"},
      {Flaw::kChecksLabelsOnlyInBegin, "CommitsALabelOnlyOnce"},
      {Flaw::kIgnoresPositions, "MovesAPositionWithTheRows"},
      {Flaw::kAppendsForReplace, "ReplacesAtomically"},
      {Flaw::kCommitsPreparedBackwards, "CommitsPreparedLoadsTogether"},
  };
  for (const auto& [flaw, check] : flaws) {
    const auto sink = std::make_shared<FlawedSink>(flaw);
    const absl::Duration patience = flaw == Flaw::kKeepsBatches ? absl::Milliseconds(300) : absl::Seconds(60);
    EXPECT_THAT(FailedChecks(sink, sink->inner, patience), testing::Contains(testing::Key(check)));
  }
}

TEST(MemorySink, FailsOneLoadAtTheStepThatATestAsksFor) {
  const auto sink = std::make_shared<MemorySink>();
  const auto server = *Server::Start(sink, {.listen = "127.0.0.1:0"});
  const auto client = *Client::Connect({.address = server->address()});
  const auto load = [&] { return client->Load({.table = "t", .label = "x"}, Chunk::FromString(1, "row")); };

  sink->FailNext(MemorySink::Step::kCommit, absl::UnavailableError("the disk is full"));
  EXPECT_EQ(OutcomeOf(load()), Outcome::kFailed);
  EXPECT_TRUE(sink->Chunks("t").empty());

  for (const auto step : {MemorySink::Step::kBegin, MemorySink::Step::kWrite}) {
    sink->FailNext(step, RefusedError("no"));
    EXPECT_EQ(OutcomeOf(load()), Outcome::kRefused);
  }
  // The server settles this by asking for the label.
  sink->FailNext(MemorySink::Step::kAfterCommit, UnknownOutcomeError("the answer was lost"));
  EXPECT_EQ(OutcomeOf(load()), Outcome::kCommitted);
  EXPECT_EQ(OutcomeOf(load()), Outcome::kDuplicate);
  ASSERT_EQ(sink->Chunks("t").size(), 1);
  EXPECT_EQ(sink->Chunks("t")[0].ranges[0], "row");
  EXPECT_ERROR(client->Load({.table = "t", .format = "other"}, Chunk::FromString(1, "row")),
               "another format");
}

}  // namespace
}  // namespace headrace::test
