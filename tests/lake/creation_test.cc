// Loads that create their tables: with a key, anew, or several at once.
#include <gmock/gmock.h>

#include "headrace/columnar.h"
#include "keyed_fixture.h"

namespace headrace::test {
namespace {

using testing::HasSubstr;

// Rows of this width are too many to be held in memory, so a load writes them to files.
constexpr int kWideText = 1000;
constexpr int64_t kManyRows = 9000;

class Creation : public KeyedTest {
 protected:
  static LoadSpec KeyedBy(const std::string& column) { return {.shape = {.key = {column}}}; }

  absl::StatusOr<HandLoad> StartWide(const std::vector<std::pair<int64_t, int64_t>>& ranges) {
    HEADRACE_ASSIGN_OR_RETURN(HandLoad load, Start(Numbered(0, 0), KeyedBy("id")));
    for (const auto& [first, count] : ranges)
      HEADRACE_RETURN_IF_ERROR(load.Write(*Numbered(first, count, kWideText)));
    return load;
  }

  std::vector<int64_t> PublishedIds() {
    EXPECT_OK(lake->Publish());
    std::vector<int64_t> ids = Ids();
    std::ranges::sort(ids);
    return ids;
  }

  // The table has these ids once each, and an upsert finds its first and its last.
  void ExpectKeyedIds(int64_t count) {
    EXPECT_EQ(PublishedIds(), Counting(0, count));
    ASSERT_OK(Load(Numbered(0, 1)));
    ASSERT_OK(Load(Numbered(count - 1, 2)));
    EXPECT_EQ(PublishedIds(), Counting(0, count + 1));
    EXPECT_THAT(lake->Check().value(), testing::IsEmpty());
  }

  std::string VersionsCommitted() { return Sql("SELECT committed_version FROM headrace_key"); }

  static TableLoad Further(const std::string& table, const RecordBatchPtr& rows, TableLoad load = {}) {
    load.table = table;
    load.schema = EncodeSchema(*rows->schema()).value();
    return load;
  }

  absl::StatusOr<Receipt> LoadBoth(const RecordBatchPtr& first, const RecordBatchPtr& second,
                                   const LoadSpec& spec) {
    HEADRACE_ASSIGN_OR_RETURN(HandLoad load, Start(first, spec));
    HEADRACE_RETURN_IF_ERROR(load.Write(*second, /*table=*/1));
    return load.Commit();
  }

  const arrow::FieldVector id_and_v = {field("id", arrow::int64()), field("v", arrow::int64())};
};

TEST_F(Creation, RisingKeysAreVisibleAtTheirCommitWithoutAPublish) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{0, kManyRows}, {kManyRows, 10}}));
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, load.Commit());
  EXPECT_TRUE(receipt.visible);
  EXPECT_EQ(VersionsCommitted(), "0");
  EXPECT_EQ(Ids(), Counting(0, kManyRows + 10));
  ExpectKeyedIds(kManyRows + 10);
}

TEST_F(Creation, AKeyThatRepeatsBetweenTwoBatchesHasOneRow) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{0, kManyRows}, {kManyRows - 1, 11}}));
  ASSERT_OK(load.Commit());
  EXPECT_EQ(VersionsCommitted(), "1");
  ExpectKeyedIds(kManyRows + 10);
}

TEST_F(Creation, KeysThatFallArePublished) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{10, kManyRows}, {0, 10}}));
  ASSERT_OK(load.Commit());
  EXPECT_EQ(VersionsCommitted(), "1");
  ExpectKeyedIds(kManyRows + 10);
}

TEST_F(Creation, OfAKeyThatRepeatsWithinABatchTheLaterRowWins) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{0, kManyRows}}));
  const arrow::FieldVector fields = Numbered(0, 0)->schema()->fields();
  ASSERT_OK(load.Write(*RowsOf(fields, R"([[9000, "first"], [9000, "second"]])")));
  ASSERT_OK(load.Commit());
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Text("t", {.where = ScanFilter{"id", ScanFilter::Op::kGreaterOrEqual, "9000"}}), "9000|second");
}

TEST_F(Creation, RisingKeysMayBePrepared) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{0, kManyRows}}));
  ASSERT_OK(load.Prepare());
  ASSERT_OK(sink->CommitPrepared("t", {load.spec.label}));
  ExpectKeyedIds(kManyRows);
}

TEST_F(Creation, RisingKeysAreUpsertsIntoATableThatWasCreatedMeanwhile) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, StartWide({{0, kManyRows}}));
  ASSERT_OK(Load(Numbered(kManyRows - 5, 10), KeyedBy("id")));
  ASSERT_OK(load.Commit());
  ExpectKeyedIds(kManyRows + 5);
}

TEST_F(Creation, RisingKeysAreStillChecked) {
  const auto load_last = [&](const std::string& key, const std::string& row) {
    HEADRACE_ASSIGN_OR_RETURN(HandLoad load, Start(Numbered(0, kManyRows, kWideText), KeyedBy(key)));
    HEADRACE_RETURN_IF_ERROR(load.Write(*RowsOf(Numbered(0, 0)->schema()->fields(), "[" + row + "]")));
    return load.Commit().status();
  };
  EXPECT_ERROR(load_last("id", R"([null, "x"])"), "row 9001");
  EXPECT_ERROR(load_last("text", "[9000, \"" + std::string(3000, 'z') + "\"]"), "row 9001: its key takes");
  EXPECT_THAT(lake->ListTables().value(), testing::IsEmpty());
}

TEST_F(Creation, ATransactionCreatesKeyedTablesInOneSnapshot) {
  const RecordBatchPtr small = RowsOf(id_and_v, "[[2, 1], [1, 1], [2, 2]]");
  LoadSpec spec = KeyedBy("id");
  spec.more_tables = {Further("u", small, {.shape = {.key = {"id"}}})};
  const size_t snapshots = lake->ListSnapshots(100).value().size();
  ASSERT_OK(LoadBoth(Numbered(0, kManyRows, kWideText), small, spec));
  EXPECT_EQ(lake->ListSnapshots(100).value().size(), snapshots + 1);
  EXPECT_EQ(Read(std::nullopt, "v", "u"), (Contents{{1, 1}, {2, 2}}));
  ExpectKeyedIds(kManyRows);
}

TEST_F(Creation, ARecreatedTableHasTheLoadsColumnsAndEarlierSnapshotsHaveTheOldOnes) {
  CreateKeyed({.buckets = 3}, {{"parquet_compression", "zstd"}});
  const int64_t before = ours.Apply({{1, 10}, {2, 20}}, {.label = "old"});
  const RecordBatchPtr rows =
      RowsOf({field("name", arrow::utf8()), field("id", arrow::float64())}, R"([["a", 0.5], ["a", 1.5]])");
  ASSERT_OK(Load(rows, {.shape = {.key = {"name"}}, .recreate = true}));
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Text(), "a|1.5");
  EXPECT_EQ(Read(before), (Contents{{1, 10}, {2, 20}}));
  EXPECT_EQ(sink->Lookup("t", "old").value().phase, LoadState::Phase::kAbsent);
  ASSERT_OK_AND_ASSIGN(const TableInfo info, lake->DescribeTable("t"));
  EXPECT_EQ(info.buckets, 3);
  EXPECT_EQ(info.options.at("parquet_compression"), "zstd");
}

TEST_F(Creation, ARepeatOfALoadThatRecreatesIsADuplicate) {
  const LoadSpec spec = {.label = "anew", .recreate = true};
  ASSERT_OK(Load(Numbered(0, 3), spec));
  ASSERT_OK(Load(Numbered(3, 1)));
  EXPECT_TRUE(Load(Numbered(0, 3), spec).value().duplicate);
  EXPECT_EQ(Ids(), Counting(0, 4));
}

TEST_F(Creation, ALoadThatRecreatesLeavesTheTableIfItFailsOrIsPrepared) {
  ASSERT_OK(Load(Numbered(0, 3), {.position = PositionMove{"p", std::nullopt, "1"}}));
  const RecordBatchPtr other = RowsOf(id_and_v, "[[7, 7]]");
  EXPECT_ERROR(Load(other, {.position = PositionMove{"p", "0", "2"}, .recreate = true}), "position");
  EXPECT_ERROR(Prepare(other, {.recreate = true}), "cannot be prepared");
  EXPECT_EQ(Ids(), Counting(0, 3));
  ASSERT_OK(Load(other, {.position = PositionMove{"p", "1", "2"}, .recreate = true}));
  EXPECT_EQ(Text(), "7|7");
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), "2");
}

TEST_F(Creation, EachTableOfATransactionMovesItsOwnPositionOrNoneDoes) {
  const RecordBatchPtr rows = Numbered(0, 1);
  const auto move = [&](const PositionMove& first, const PositionMove& second) {
    return LoadBoth(rows, rows,
                    {.position = first, .more_tables = {Further("u", rows, {.position = second})}});
  };
  ASSERT_OK(move({"p", std::nullopt, "t1"}, {"p", std::nullopt, "u1"}));
  EXPECT_THAT(move({"p", "t1", "t2"}, {"p", "t1", "u2"}).status().message(), HasSubstr("table \"u\""));
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), "t1");
  ASSERT_OK(move({"p", "t1", "t2"}, {"p", "u1", "u2"}));
  EXPECT_EQ(sink->ReadPosition("u", "p").value(), "u2");
  EXPECT_EQ(Ids("u"), (std::vector<int64_t>{0, 0}));
}

}  // namespace
}  // namespace headrace::test
