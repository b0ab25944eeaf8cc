// Several processes on one lake. Each Store or Lake object stands for one.
#include <atomic>
#include <thread>

#include <absl/time/clock.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "lake/keys/open_lake.h"
#include "lake/lake_fixture.h"
#include "lake/schema/parse_columns.h"
#include "support/await.h"

namespace headrace::test {
namespace {

using LeasePtr = std::shared_ptr<lake::Lease>;

class LakeShared : public LakeTest {
 protected:
  std::shared_ptr<lake::OpenLake> OpenStore(const LakeOptions& options = {}) {
    return lake::OpenLake::Open(location, options).value();
  }
  static absl::Status Check(lake::OpenLake& store, const LeasePtr& lease) {
    return store.catalog.Write([&](lake::Connection& db) { return lease->Check(db); });
  }
  // As if their holders had been frozen.
  void LetLeasesLapse() { Sql("UPDATE headrace_lease SET expires_at = 0"); }
};

TEST_F(LakeShared, ALeaseHasOneHolderAndEachNextOneAHigherEpoch) {
  const auto a = OpenStore();
  const auto b = OpenStore();
  LeasePtr first = a->leases.TryAcquire("x").value();
  ASSERT_NE(first, nullptr);
  EXPECT_EQ(a->leases.TryAcquire("x").value(), first);
  EXPECT_EQ(b->leases.TryAcquire("x").value(), nullptr);
  EXPECT_NE(b->leases.TryAcquire("y").value(), nullptr);
  EXPECT_OK(Check(*a, first));
  const int64_t epoch = first->epoch();
  first.reset();
  const LeasePtr second = b->leases.TryAcquire("x").value();
  ASSERT_NE(second, nullptr);
  EXPECT_GT(second->epoch(), epoch);
}

TEST_F(LakeShared, AHolderWhoseLeaseLapsedIsFencedAndCannotReleaseItsSuccessors) {
  const auto a = OpenStore();
  const auto b = OpenStore();
  LeasePtr frozen = a->leases.TryAcquire("x").value();
  LetLeasesLapse();
  EXPECT_ERROR(Check(*a, frozen), "lost its lease");
  const LeasePtr next = b->leases.TryAcquire("x").value();
  ASSERT_NE(next, nullptr);
  EXPECT_TRUE(absl::IsAborted(Check(*a, frozen)));
  frozen.reset();
  EXPECT_OK(Check(*b, next));
}

TEST_F(LakeShared, ADeadHoldersLeaseIsFreeBeforeItsTimeIsUp) {
  Sql("INSERT INTO headrace_lease VALUES ('x', 12345, 1, 9000000000000000000, '')");
  const auto store = OpenStore();
  EXPECT_NE(store->leases.TryAcquire("x").value(), nullptr);
}

TEST_F(LakeShared, ALeaseIsRenewed) {
  const auto store = OpenStore({.lease = absl::Seconds(2)});
  const LeasePtr lease = store->leases.TryAcquire("x").value();
  const std::string first = Sql("SELECT expires_at FROM headrace_lease");
  AwaitCondition([&] { return Sql("SELECT expires_at FROM headrace_lease") != first; });
  EXPECT_OK(Check(*store, lease));
}

TEST_F(LakeShared, ALoadWhoseLeaseLapsedCommitsNothingAndASweepTakesOnlyItsFiles) {
  if (!OnPostgres() && !OnS3()) GTEST_SKIP() << "on one machine, a load holds a lock instead";
  ASSERT_OK(Create("id BIGINT, text VARCHAR", {{"target_file_size", "200KB"}}));
  ASSERT_OK_AND_ASSIGN(HandLoad frozen, Start(Numbered(0, 130'000), {.label = "a"}));
  const size_t each = Files(".staged").size();
  ASSERT_GT(each, 0);
  LetLeasesLapse();
  ASSERT_OK_AND_ASSIGN(HandLoad live, Start(Numbered(0, 130'000)));
  ASSERT_OK(Prepare(Numbered(130'000, 5), {.label = "b"}));
  ASSERT_OK(Reopen().value()->Expire({}));
  EXPECT_EQ(Files().size(), each + 1);
  EXPECT_ERROR(frozen.Commit(), "lost its lease");
  ASSERT_OK(live.Commit());
  ASSERT_OK(sink->CommitPrepared("t", {"b"}));
  EXPECT_EQ(Ids(), Counting(0, 130'005));
  EXPECT_EQ(Files().size(), lake->DescribeTable("t").value().files);
  EXPECT_EQ(sink->Lookup("t", "a").value().phase, LoadState().phase);
}

TEST_F(LakeShared, AKeyedLoadWhoseLeaseLapsedCommitsNothing) {
  if (!OnPostgres() && !OnS3()) GTEST_SKIP() << "on one machine, a load holds a lock instead";
  ASSERT_OK(lake->CreateTable("t", *ParseColumns("id BIGINT, text VARCHAR").value(),
                              {{"target_file_size", "200KB"}, {"async_publish", "false"}}, {.key = {"id"}}));
  for (const bool swept : {false, true}) {
    SCOPED_TRACE(swept);
    ASSERT_OK_AND_ASSIGN(HandLoad frozen, Start(Numbered(0, 130'000, 136)));  // Too much to hold in memory.
    ASSERT_GT(Files(".staged").size(), 0);
    LetLeasesLapse();
    if (swept) {
      ASSERT_OK(Reopen().value()->Expire({}));
    }
    EXPECT_ERROR(frozen.Commit(), "lost its lease");
    EXPECT_EQ(Ids().size(), 0);
    EXPECT_EQ(Files().size(), 0);
  }
}

TEST_F(LakeShared, ALabelAndAPreparedLoadCommitOnceHoweverManyTry) {
  AllowInlining();
  ASSERT_OK(Prepare(Numbered(0, 600), {.label = "prepared"}));
  std::atomic<int> firsts = 0;
  std::vector<std::jthread> servers(4);
  for (std::jthread& server : servers) {
    server = std::jthread([&, own = Reopen().value()->sink()] {
      ASSERT_OK_AND_ASSIGN(const std::vector<Receipt> receipts, own->CommitPrepared("t", {"prepared"}));
      firsts += receipts[0].duplicate ? 0 : 1;
      for (int64_t i = 0, id = 600; i < 10; ++i) {
        const RecordBatchPtr rows = Numbered(id, i % 2 == 0 ? 600 : 2);
        id += rows->num_rows();
        ASSERT_OK_AND_ASSIGN(HandLoad load,
                             HandLoad::Begin(*own, *rows->schema(), {{.label = std::to_string(i)}}));
        ASSERT_OK(load.Write(*rows));
        ASSERT_OK_AND_ASSIGN(const Receipt receipt, load.Commit());
        firsts += receipt.duplicate ? 0 : 1;
      }
    });
  }
  servers.clear();
  EXPECT_EQ(firsts, 11);
  EXPECT_EQ(Ids(), Counting(0, 3610));
  ASSERT_OK(lake->Expire({}));
  EXPECT_EQ(Files().size(), 6);
}

TEST_F(LakeShared, ACommitThatPostgresLeavesUnansweredIsSettledByItsLabel) {
  if (!OnPostgres()) GTEST_SKIP() << "it holds the COMMIT up with a trigger";
  ASSERT_OK(Create("id BIGINT, text VARCHAR"));
  ASSERT_OK_AND_ASSIGN(const auto impatient,
                       Reopen({.busy_timeout = absl::Milliseconds(200), .lease = absl::Seconds(1)}));
  sink = impatient->sink();
  for (const int commits : {0, 1}) {
    SCOPED_TRACE(commits);
    const LoadSpec spec = {.label = std::to_string(commits)};
    Sql("CREATE FUNCTION hold() RETURNS trigger SET lock_timeout = 0 LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM pg_advisory_xact_lock(7); PERFORM 1 / " +
        spec.label + "; RETURN NULL; END $$");
    Sql("CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON headrace_label_log INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION hold()");
    const RecordBatchPtr rows = Numbered(int64_t{5} * commits, 5);
    auto holder = Connect();
    ASSERT_OK(holder->Query("SELECT pg_advisory_lock(7)", {}));
    EXPECT_EQ(OutcomeOf(Load(rows, spec)), Outcome::kUnknown);
    holder.reset();
    Sql("DROP FUNCTION hold CASCADE");  // It waits for the transaction.
    ASSERT_OK(lake->Expire({}));
    EXPECT_EQ(Files().size(), 2 * commits);
    EXPECT_EQ(OutcomeOf(Load(rows, spec)), commits == 1 ? Outcome::kDuplicate : Outcome::kCommitted);
  }
  EXPECT_EQ(Ids(), Counting(0, 10));
}

TEST_F(LakeShared, UpkeepLeavesATableToTheProcessThatHasItsLease) {
  AllowInlining();
  for (const char* table : {"t", "u"}) ASSERT_OK(Load(Numbered(0, 2), {.table = table}));
  const auto other = OpenStore();
  LeasePtr lease = other->leases.TryAcquire("upkeep/t").value();
  const std::jthread upkeep([&](const std::stop_token& stop) {
    lake->RunUpkeep({.flush_after = absl::ZeroDuration(), .interval = absl::Milliseconds(1)}, stop);
  });
  const auto wait_for_flush = [&](const char* table) {
    AwaitCondition([&] { return lake->DescribeTable(table).value().inlined_rows == 0; });
  };
  wait_for_flush("u");
  ASSERT_OK(Load(Numbered(2, 2), {.table = "u"}));
  wait_for_flush("u");  // By now a whole round has passed over t.
  EXPECT_EQ(lake->DescribeTable("t").value().inlined_rows, 2);
  lease.reset();
  wait_for_flush("t");
}

TEST_F(LakeShared, ANewerProgramsUpgradeStopsAProcessThatHasTheLakeOpen) {
  for (int i = 0; i < 3; ++i) ASSERT_OK(Load(Numbered(i, 1)));
  EXPECT_ERROR(Lake::Open(location, {.data_path = "s3://other/"}), "not in s3://other/");
  Sql("UPDATE headrace_metadata SET value = '999' WHERE key = 'version'");
  EXPECT_ERROR(Load(Numbered(0, 1)), "use a newer Headrace");
  EXPECT_ERROR(Reopen(), "use a newer Headrace");
  EXPECT_ERROR(lake->Expire({}), "use a newer Headrace");
  AwaitCondition([&] { return !lake->Count("t").ok(); });
  EXPECT_ERROR(lake->Scan("t"), "use a newer Headrace");
  EXPECT_ERROR(sink->Lookup("t", "a"), "use a newer Headrace");
}

TEST_F(LakeShared, InlinedRowsWithoutARowForTheirSchemaVersionOutliveItsSnapshots) {
  AllowInlining();
  ASSERT_OK(Create("id BIGINT"));
  ASSERT_OK(lake->AlterTable(
      "t", {.add_columns = Numbered(0, 0)->schema()->RemoveField(0).ValueOrDie()->fields()}));
  ASSERT_OK(Load(Numbered(0, 2, 0)));
  ASSERT_OK(Load(Numbered(0, 1), {.table = "other"}));
  Sql("DELETE FROM ducklake_schema_versions WHERE table_id = 1");
  ASSERT_GT(lake->Expire({.retain = absl::ZeroDuration()}).value().snapshots, 0);
  EXPECT_EQ(Text(), "0|;1|");
}

TEST_F(LakeShared, TypesThatPostgresSpellsItsOwnWayAreInlinedExactly) {
  AllowInlining();
  ASSERT_OK(Create("i INTERVAL, u UUID, j JSON, f FLOAT"));
  ASSERT_OK(
      Load(RowsOf({arrow::field("i", arrow::month_day_nano_interval()), arrow::field("u", arrow::utf8()),
                   arrow::field("j", arrow::utf8()), arrow::field("f", arrow::float32())},
                  R"([[[14, 3, 3601500000000], "ffffffff-0000-4000-8000-000000000000", "[ 1]", 1e-45],
                            [[1, 0, 0], null, "null", -0.0]])")));
  ASSERT_EQ(Files().size(), 0);
  const std::string rows =
      "1 year 2 months 3 days 01:00:01.5|ffffffff-0000-4000-8000-000000000000|[ 1]|1e-45;1 "
      "month|NULL|null|-0.0";
  EXPECT_EQ(Text(), rows);
  ASSERT_OK(lake->Flush("t"));
  EXPECT_EQ(Text(), rows);
}

TEST_F(LakeShared, NamesAndBytesThatPostgresTreatsAsSpecialLoadAsAnyOthers) {
  AllowInlining();
  for (const std::string& name : {std::string("xmin"), std::string("É?1"), std::string(70, 'n')}) {
    SCOPED_TRACE(name);
    const std::string odd("a\0\xff\\x", 5);
    const LoadSpec spec = {
        .table = name, .label = "a\\b", .fingerprint = odd, .position = {{odd, std::nullopt, odd}}};
    ASSERT_OK(Load(RowsOf({arrow::field(name, arrow::utf8())}, R"([["\\x41"]])"), spec));
    EXPECT_EQ(Text(name), "\\x41");
    EXPECT_EQ(sink->Lookup(name, "a\\b").value().fingerprint, odd);
    EXPECT_EQ(sink->ReadPosition(name, odd).value(), odd);
  }
}

}  // namespace
}  // namespace headrace::test
