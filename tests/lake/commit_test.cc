// Transactions: labels, positions, prepared loads, races, and what is left after a failure.
#include <algorithm>
#include <fstream>
#include <thread>

#include <absl/time/clock.h>
#include <arrow/record_batch.h>

#include "lake/disk.h"
#include "lake/lake_fixture.h"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;
using Phase = LoadState::Phase;
using LakeCommit = LakeTest;
using LakeLabels = LakeTest;
using LakePrepared = LakeTest;
using LakeFolder = LakeTest;

TEST_F(LakeCommit, ALoadThatEndsWithoutCommitLeavesNoTableAndNoFile) {
  {
    ASSERT_OK_AND_ASSIGN(const HandLoad load, Start(Numbered(0, 130'000)));
    EXPECT_EQ(Files(".staged").size(), OnS3() ? 0 : 1);  // An upload shows only once it is complete.
  }
  EXPECT_EQ(lake->ListTables().value().size(), 0);
  EXPECT_EQ(Files().size(), 0);
  EXPECT_ERROR(Load(Numbered(0, 1), {.create_if_missing = false}), R"(there is no table "t")");
}

TEST_F(LakeCommit, ALoadWithoutRowsCreatesItsTableAndStoresItsLabel) {
  ASSERT_OK(Load(Numbered(0, 0), {.label = "empty"}));
  EXPECT_EQ(lake->Count("t").value(), 0);
  EXPECT_EQ(sink->Lookup("t", "empty").value().phase, Phase::kVisible);
  EXPECT_EQ(Files().size(), 0);
}

TEST_F(LakeLabels, EachKeepsTheAttemptIdOfItsLoad) {
  ASSERT_OK(Load(Numbered(0, 1), {.label = "committed", .attempt = INT64_MAX}));
  ASSERT_OK(Load(Numbered(1, 1), {.label = "without"}));
  ASSERT_OK(Prepare(Numbered(2, 1), {.label = "prepared", .attempt = 7}));
  EXPECT_EQ(sink->Lookup("t", "prepared").value().receipt.attempt, 7);
  ASSERT_OK(sink->CommitPrepared("t", {"prepared"}));
  const auto other = Reopen().value()->sink();
  EXPECT_EQ(other->Lookup("t", "committed").value().receipt.attempt, INT64_MAX);
  EXPECT_EQ(other->Lookup("t", "without").value().receipt.attempt, 0);
  EXPECT_EQ(other->Lookup("t", "prepared").value().receipt.attempt, 7);
}

TEST_F(LakeCommit, AChoiceToKeepAllSnapshotsHoldsAgainstTheLakesOption) {
  for (int i = 0; i < 3; ++i) ASSERT_OK(Load(Numbered(i, 1)));
  Sql("INSERT INTO ducklake_metadata VALUES ('expire_older_than', '0 seconds', NULL, NULL)");
  EXPECT_EQ(lake->Expire({.retain_is_chosen = true}).value().snapshots, 0);
  EXPECT_GT(lake->Expire({}).value().snapshots, 0);
}

TEST_F(LakeCommit, ReplaceSwapsTheRowsAndKeepsTheOldSnapshot) {
  ASSERT_OK_AND_ASSIGN(const Receipt first, Load(Numbered(0, 3)));
  ASSERT_OK(Load(Numbered(10, 2), {.replace = true}));
  EXPECT_EQ(Ids(), Counting(10, 2));
  EXPECT_EQ(lake->Count("t", {.snapshot = first.snapshot}).value(), 3);
  EXPECT_EQ(Sql("SELECT row_id_start FROM ducklake_data_file"), "0;3");
  ASSERT_OK(Load(Numbered(0, 0), {.replace = true}));
  EXPECT_EQ(lake->Count("t").value(), 0);
}

TEST_F(LakeCommit, FailsIfItsTableWasDroppedOrChangedMeanwhile) {
  ASSERT_OK(Create("id BIGINT, text VARCHAR"));
  ASSERT_OK_AND_ASSIGN(HandLoad dropped, Start(Numbered(0, 5)));
  ASSERT_OK_AND_ASSIGN(HandLoad recreated, Start(Numbered(0, 5)));
  ASSERT_OK(lake->DropTable("t"));
  EXPECT_ERROR(dropped.Commit(), "was dropped");
  ASSERT_OK_AND_ASSIGN(HandLoad beaten, Start(Numbered(0, 5)));
  ASSERT_OK(Create("id BIGINT"));
  EXPECT_ERROR(recreated.Commit(), "dropped and created again");
  EXPECT_ERROR(beaten.Commit(), R"(the table has no column "text")");
  ASSERT_OK(lake->AlterTable("t", {.add_columns = {arrow::field("text", arrow::utf8())}}));

  ASSERT_OK_AND_ASSIGN(HandLoad narrowed, Start(Numbered(0, 5)));
  Sql("UPDATE ducklake_column SET end_snapshot = begin_snapshot WHERE column_name = 'text'");
  EXPECT_ERROR(narrowed.Commit(), R"(had its columns changed while the load ran, from "text" on)");
  EXPECT_EQ(lake->Count("t").value(), 0);
  EXPECT_EQ(Files().size(), 0);
}

TEST_F(LakeCommit, ManyMayRaceToCreateTheLakeAndTheTable) {
  ChooseNewLake();
  std::vector<std::jthread> loaders;
  loaders.reserve(8);
  for (int i = 0; i < 8; ++i) {
    loaders.emplace_back([&, i] {
      ASSERT_OK_AND_ASSIGN(const auto own, Reopen({.create_if_missing = true}));
      ASSERT_OK_AND_ASSIGN(HandLoad load,
                           HandLoad::Begin(*own->sink(), *Numbered(0, 0)->schema(), {{.table = "s.t"}}));
      ASSERT_OK(load.Write(*Numbered(100 * i, 100)));
      ASSERT_OK(load.Commit());
    });
  }
  loaders.clear();
  ASSERT_OK_AND_ASSIGN(lake, Reopen());
  std::vector<int64_t> ids = Ids("S.T");
  std::ranges::sort(ids);
  EXPECT_EQ(ids, Counting(0, 800));
}

TEST_F(LakeCommit, AScanKeepsItsSnapshot) {
  ASSERT_OK(Load(Numbered(0, 3)));
  ASSERT_OK_AND_ASSIGN(const auto reader, lake->Scan("t"));
  ASSERT_OK(Load(Numbered(0, 9), {.replace = true}));
  sink.reset();
  lake.reset();
  EXPECT_EQ(reader->Next().ValueOrDie()->num_rows(), 3);
  EXPECT_EQ(reader->Next().ValueOrDie(), nullptr);
}

TEST_F(LakeCommit, OddNamesStayNames) {
  for (const std::string name :
       {"../up", "a'; DROP TABLE ducklake_table; --", R"("a.b")", "x/y.%z", "雪", ".staging"}) {
    SCOPED_TRACE(name);
    ASSERT_OK(Load(Numbered(0, 2), {.table = name}));
  }
  const std::vector<std::string> names = lake->ListTables().value();
  EXPECT_EQ(names.size(), 6);
  for (const std::string& name : names) EXPECT_EQ(Ids(name), Counting(0, 2));
  EXPECT_EQ(Files(".parquet").size(), 6);
  EXPECT_ERROR(Load(Numbered(0, 2), {.table = "\xff"}), "must be UTF-8");
}

TEST_F(LakeLabels, CommitOnceEvenWhenTwoLoadsRace) {
  ASSERT_OK_AND_ASSIGN(HandLoad late, Start(Numbered(50, 7), {.label = "x"}));
  ASSERT_OK_AND_ASSIGN(const Receipt first, Load(Numbered(0, 3), {.label = "x", .fingerprint = "one"}));
  ASSERT_OK_AND_ASSIGN(const Receipt second, late.Commit());
  EXPECT_TRUE(second.duplicate && !first.duplicate);
  EXPECT_EQ(second.rows, 3);
  EXPECT_EQ(second.snapshot, first.snapshot);
  EXPECT_ERROR(Load(Numbered(0, 3), {.label = "x", .fingerprint = "two"}), "already used for different data");
  EXPECT_EQ(Ids(), Counting(0, 3));
  EXPECT_EQ(Files().size(), 1);
  EXPECT_EQ(sink->Lookup("T", "x").value().fingerprint, "one");
  EXPECT_EQ(sink->Lookup("other", "x").value().phase, Phase::kAbsent);
}

TEST_F(LakeLabels, AreForgottenAfterTheirRetentionOrWithTheirTable) {
  ASSERT_OK(Load(Numbered(0, 1), {.label = "kept"}));
  sink = Reopen({.label_retention = absl::ZeroDuration()}).value()->sink();
  ASSERT_OK(Load(Numbered(1, 1), {.label = "brief"}));
  EXPECT_EQ(sink->Lookup("t", "brief").value().phase, Phase::kAbsent);
  EXPECT_FALSE(Load(Numbered(2, 1), {.label = "brief"}).value().duplicate);
  EXPECT_EQ(sink->Lookup("t", "kept").value().phase, Phase::kVisible);
  ASSERT_OK(lake->DropTable("t"));
  EXPECT_FALSE(Load(Numbered(0, 1), {.label = "kept"}).value().duplicate);
}

TEST_F(LakeLabels, ThatAreToBeKeptLastAsLongAsTheirTable) {
  sink = Reopen({.label_retention = absl::ZeroDuration()}).value()->sink();
  const LoadSpec kept = {.label = "kept", .fingerprint = "one", .attempt = 7, .keep_label = true};
  ASSERT_OK_AND_ASSIGN(const Receipt first, Load(Numbered(0, 3), kept));
  ASSERT_OK(Prepare(Numbered(3, 1), {.label = "prepared", .fingerprint = "two", .keep_label = true}));
  ASSERT_OK(sink->CommitPrepared("t", {"prepared"}));
  for (int i = 0; i < 3; ++i) ASSERT_OK(Load(Numbered(9, 1), {.replace = true}));
  ASSERT_OK(lake->Expire({.retain = absl::ZeroDuration()}));
  EXPECT_EQ(Sql("SELECT count(*) FROM headrace_label_log"), "1");

  ASSERT_OK_AND_ASSIGN(const Receipt again, Load(Numbered(0, 3), kept));
  EXPECT_TRUE(again.duplicate);
  EXPECT_EQ(std::tie(again.rows, again.snapshot, again.attempt),
            std::tie(first.rows, first.snapshot, first.attempt));
  EXPECT_ERROR(Load(Numbered(0, 3), {.label = "prepared", .fingerprint = "one"}), "different data");
  EXPECT_EQ(Ids(), Counting(9, 1));

  std::vector<std::string> many(600, "absent");
  many[256] = many[599] = "kept";
  const std::vector<std::string> tables = lake->TablesOfLabels("main", many).value();
  EXPECT_EQ(std::ranges::count(tables, "t"), 2);
  EXPECT_EQ(tables[256] + tables[599], "tt");

  ASSERT_OK(lake->DropTable("t"));
  EXPECT_EQ(Sql("SELECT count(*) FROM headrace_kept_label"), "0");
  EXPECT_FALSE(Load(Numbered(0, 3), kept).value().duplicate);
}

TEST_F(LakeLabels, OnlyOneConsumerMovesAPosition) {
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), std::nullopt);
  ASSERT_OK(Load(Numbered(0, 2), {.position = {{"p", std::nullopt, "2"}}}));
  const LoadSpec move = {.label = "move", .position = {{"p", "2", "4"}}};
  ASSERT_OK_AND_ASSIGN(HandLoad loser, Start(Numbered(2, 2), {.position = move.position}));
  ASSERT_OK(Load(Numbered(2, 2), move));
  EXPECT_ERROR(loser.Commit(), R"(the position "p" is "4", not "2")");
  EXPECT_TRUE(Load(Numbered(2, 2), move).value().duplicate);
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), "4");
  EXPECT_EQ(Ids(), Counting(0, 4));
  EXPECT_EQ(Files().size(), 2);
}

TEST_F(LakePrepared, StayInvisibleUntilOneCallCommitsThemInItsOrder) {
  EXPECT_ERROR(Prepare(Numbered(5, 5), {.label = "b", .position = {{"p", "5", "10"}}}), "is unset");
  ASSERT_OK(Prepare(Numbered(5, 5), {.label = "b"}));
  ASSERT_OK(Prepare(Numbered(0, 5), {.label = "a", .position = {{"p", std::nullopt, "5"}}}));
  EXPECT_TRUE(Prepare(Numbered(90, 1), {.label = "a"}).value().duplicate);
  EXPECT_ERROR(Load(Numbered(90, 1), {.label = "a"}), "belongs to a prepared load");
  EXPECT_ERROR(lake->DropTable("t"), R"(has the prepared load "a")");
  EXPECT_EQ(lake->Count("t").value(), 0);
  EXPECT_EQ(Files(".parquet").size(), 0);

  sink = Reopen().value()->sink();
  ASSERT_OK(Load(Numbered(0, 1), {.table = "sweeper"}));
  EXPECT_EQ(sink->ListPrepared("t").value().size(), 2);
  EXPECT_ERROR(sink->CommitPrepared("t", {"a", "missing"}),
               R"(no load is prepared with the label "missing")");
  EXPECT_ERROR(sink->CommitPrepared("t", {"a", "a"}), "listed twice");
  EXPECT_EQ(sink->Lookup("t", "a").value().phase, Phase::kPrepared);

  ASSERT_OK_AND_ASSIGN(const auto receipts, sink->CommitPrepared("t", {"a", "b"}));
  ASSERT_OK_AND_ASSIGN(const auto again, sink->CommitPrepared("t", {"a", "b"}));
  EXPECT_EQ(Ids(), Counting(0, 10));
  EXPECT_EQ(receipts[0].snapshot, receipts[1].snapshot);
  EXPECT_TRUE(again[1].duplicate && again[1].label == "b" && again[1].snapshot == receipts[1].snapshot);
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), "5");
  EXPECT_EQ(Sql("SELECT min_value, max_value FROM ducklake_table_column_stats WHERE table_id = 1 AND "
                "column_id = 1"),
            "0|9");
  EXPECT_ERROR(sink->AbortPrepared("t", "a"), "has committed");
  EXPECT_EQ(Files().size(), 3);
}

TEST_F(LakePrepared, ThatReplaceKeepEachOthersRows) {
  ASSERT_OK(Load(Numbered(50, 5)));
  ASSERT_OK(Prepare(Numbered(0, 2), {.label = "a", .replace = true}));
  ASSERT_OK(Prepare(Numbered(2, 2), {.label = "b", .replace = true}));
  ASSERT_OK(sink->CommitPrepared("t", {"a", "b"}));
  EXPECT_EQ(Ids(), Counting(0, 4));
}

TEST_F(LakeFolder, ALoadDoesNotWaitForEverForASweepThatHasStopped) {
  if (OnPostgres() || OnS3()) GTEST_SKIP() << "a shared lake locks no folder";
  ASSERT_OK(Load(Numbered(0, 5)));
  ASSERT_OK_AND_ASSIGN(lake, Reopen({.busy_timeout = absl::Milliseconds(20)}));
  sink = lake->sink();
  ASSERT_OK_AND_ASSIGN(lake::Handle sweep, lake::Handle::OpenFolder(data_path + ".staging"));
  ASSERT_TRUE(sweep.TryLockExclusive());
  EXPECT_ERROR(Load(Numbered(5, 5)), "locked by another process");
  sweep = {};
  ASSERT_OK(Load(Numbered(5, 5)));
  EXPECT_EQ(Ids(), Counting(0, 10));
}

TEST_F(LakePrepared, FreeTheirLabelsAndFilesWhenAbortedOrExpired) {
  ASSERT_OK(Prepare(Numbered(0, 5), {.label = "aborted"}));
  ASSERT_OK(Prepare(Numbered(0, 5), {.label = "expired"}, absl::Now()));
  EXPECT_EQ(sink->Lookup("t", "expired").value().phase, Phase::kAbsent);
  EXPECT_ERROR(sink->CommitPrepared("t", {"expired"}), "may have expired");
  ASSERT_OK(sink->AbortPrepared("t", "aborted"));
  ASSERT_OK(sink->AbortPrepared("t", "aborted"));
  EXPECT_EQ(Files().size(), 0);
  EXPECT_EQ(Sql("SELECT count(*) FROM headrace_prepared_stats"), "0");
  EXPECT_FALSE(Load(Numbered(0, 1), {.label = "aborted"}).value().duplicate);
}

TEST_F(LakePrepared, SurviveACommitThatFailsAfterSomeFilesHaveMoved) {
  if (OnS3()) GTEST_SKIP() << "it moves a file by hand";
  ASSERT_OK(Prepare(Numbered(0, 5), {.label = "a"}));
  ASSERT_OK(Prepare(Numbered(5, 5), {.label = "b"}));
  const fs::path second = std::ranges::max(Files(".staged"));  // They move in the order of their folders.
  fs::rename(second, folder / "aside");
  EXPECT_ERROR(sink->CommitPrepared("t", {"a", "b"}), OnPostgres() ? "cannot link" : "cannot move");
  EXPECT_EQ(Files(".staged").size(), 1);
  EXPECT_EQ(Files(".parquet").size(), OnPostgres() ? 1 : 0);  // Another server may be about to commit it.
  fs::rename(folder / "aside", second);
  ASSERT_OK(sink->CommitPrepared("t", {"a", "b"}));
  EXPECT_EQ(Ids(), Counting(0, 10));
}

TEST_F(LakeFolder, ASweepRemovesADeadLoadsFilesAndNotALiveOnes) {
  if (OnPostgres() || OnS3()) GTEST_SKIP() << "LakeShared has this";
  ASSERT_OK_AND_ASSIGN(HandLoad live, Start(Numbered(0, 130'000)));
  fs::create_directory(folder / "data/.staging/dead");
  std::ofstream(folder / "data/.staging/dead/file.staged") << "x";
  sink = Reopen().value()->sink();
  ASSERT_OK(Load(Numbered(0, 0), {.table = "other"}));
  EXPECT_EQ(Files(".staged").size(), 1);
  ASSERT_OK(live.Commit());
  EXPECT_EQ(Ids(), Counting(0, 130'000));
}

TEST_F(LakeFolder, ACopyUsesItsOwnData) {
  if (OnPostgres() || OnS3()) GTEST_SKIP() << "only a folder can be copied";
  ASSERT_OK(Load(Numbered(0, 3)));
  const fs::path original = std::exchange(folder, folder.string() + "-copy");
  fs::copy(original, folder, fs::copy_options::recursive);
  fs::remove_all(original);
  ASSERT_OK_AND_ASSIGN(lake, Lake::Open(folder));
  sink = lake->sink();
  ASSERT_OK(Load(Numbered(3, 3)));
  EXPECT_EQ(Ids(), Counting(0, 6));
  EXPECT_FALSE(fs::exists(original));
  EXPECT_EQ(Sql("SELECT value FROM ducklake_metadata WHERE key = 'data_path'"), folder / "data/");
}

TEST_F(LakeFolder, ThatIsNotALakeOfThisVersionIsRefused) {
  if (OnPostgres() || OnS3()) GTEST_SKIP() << "LakeShared has this";
  EXPECT_ERROR(Lake::Open(folder / "none"), "there is no lake at");
  EXPECT_FALSE(fs::exists(folder / "none"));
  ASSERT_OK(Load(Numbered(0, 1)));
  Sql("UPDATE ducklake_metadata SET value = '/elsewhere/' WHERE key = 'data_path'");
  EXPECT_ERROR(Lake::Open(folder), "must be in /elsewhere/, which is missing");
  Sql("UPDATE headrace_metadata SET value = '999' WHERE key = 'version'");
  EXPECT_ERROR(Lake::Open(folder), "use a newer Headrace");
  EXPECT_ERROR(Load(Numbered(0, 1)), "use a newer Headrace");
  Sql("UPDATE ducklake_metadata SET value = '0.3' WHERE key = 'version'");
  EXPECT_ERROR(Lake::Open(folder), R"(DuckLake version "0.3")");
  std::ofstream(folder / "data/catalog.sqlite") << std::string(500, 'x');
  EXPECT_ERROR(Lake::Open(folder / "data"), "not a database");
}

TEST_F(LakeFolder, AMissingOrCutFileIsAnErrorAndNotFewerRows) {
  ASSERT_OK(Load(Numbered(0, 100)));
  Sql("UPDATE ducklake_data_file SET record_count = 101");
  EXPECT_NE(Text().find("it has 100 rows, and the catalog says 101"), std::string::npos);
  if (OnS3()) return;
  const fs::path file = Files()[0];
  fs::resize_file(file, 100);
  EXPECT_TRUE(Text().starts_with("cannot read " + file.string()));
  fs::remove(file);
  EXPECT_TRUE(Text().starts_with("cannot read " + file.string()));
}

TEST_F(LakeFolder, AnEncryptedLakeIsNotWritten) {
  Sql("UPDATE ducklake_metadata SET value = 'true' WHERE key = 'encrypted'");
  EXPECT_ERROR(Load(Numbered(0, 1)), "encryption");
}

}  // namespace
}  // namespace headrace::test
