#include "base/outcome.h"

#include "support/expect.h"

namespace headrace::test {
namespace {

using Phase = LoadState::Phase;

Attempt Ours() {
  return {.receipt = {.label = "l", .rows = 3, .bytes = 24, .attempt = 7}, .fingerprint = "f"};
}

LoadState Stored(uint64_t attempt, uint64_t rows = 3, Phase phase = Phase::kVisible) {
  return {.phase = phase, .receipt = {.rows = rows, .bytes = 24, .attempt = attempt}, .fingerprint = "f"};
}

Outcome AfterUnknown(const LoadState& stored, const Attempt& attempt = Ours()) {
  return OutcomeOf(ResolveOutcome(attempt, UnknownOutcomeError("no answer"), stored));
}

TEST(ResolveOutcome, AnAbsentLabelLeavesTheErrorAsItIs) {
  EXPECT_EQ(AfterUnknown({}), Outcome::kUnknown);
  EXPECT_EQ(OutcomeOf(ResolveOutcome(Ours(), absl::InternalError("full"), {})), Outcome::kFailed);
}

TEST(ResolveOutcome, TheAttemptIdTellsOurCommitFromAnothersWithTheSameTotals) {
  EXPECT_EQ(AfterUnknown(Stored(7)), Outcome::kCommitted);
  EXPECT_EQ(AfterUnknown(Stored(8)), Outcome::kDuplicate);
}

TEST(ResolveOutcome, WithoutAStoredIdTheTotalsDecideIfWeMayHaveCommitted) {
  EXPECT_EQ(AfterUnknown(Stored(0)), Outcome::kCommitted);
  EXPECT_EQ(AfterUnknown(Stored(0, 4)), Outcome::kDuplicate);
  EXPECT_EQ(OutcomeOf(ResolveOutcome(Ours(), absl::InternalError("full"), Stored(0))), Outcome::kDuplicate);
}

TEST(ResolveOutcome, APreparedLoadIsNoCommit) {
  EXPECT_EQ(AfterUnknown(Stored(8, 3, Phase::kPrepared)), Outcome::kFailed);
  Attempt preparing = Ours();
  preparing.prepares = true;
  EXPECT_EQ(AfterUnknown(Stored(7, 3, Phase::kPrepared), preparing), Outcome::kCommitted);
  EXPECT_EQ(AfterUnknown(Stored(8, 3, Phase::kPrepared), preparing), Outcome::kDuplicate);
}

TEST(ResolveOutcome, OtherDataUnderTheLabelIsARefusal) {
  LoadState stored = Stored(8);
  stored.fingerprint = "g";
  EXPECT_EQ(AfterUnknown(stored), Outcome::kRefused);
}

}  // namespace
}  // namespace headrace::test
