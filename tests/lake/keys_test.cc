// What a load into a table with a primary key does to its rows.
#include <fstream>

#include <absl/strings/str_split.h>
#include <arrow/array/builder_binary.h>

#include "columnar/arrow_status.h"
#include "headrace/columnar.h"
#include "keyed_fixture.h"
#include "lake/schema/bucket_hash.h"
#include "lake/schema/parse_columns.h"
#include "support/shared_data.h"
#include "types/exact_cast.h"

namespace headrace::test {
namespace {

TEST(Buckets, EveryTypeHashesAsInDuckDb) {
  SKIP_WITHOUT_SHARED_DATA();
  std::ifstream vectors(SharedFolder() / "ducklake/bucket-vectors.csv");
  std::string line;
  std::getline(vectors, line);
  int count = 0;
  for (; std::getline(vectors, line); ++count) {
    std::erase(line, '"');
    const std::vector<std::string> fields = absl::StrSplit(line, ',');
    const std::string type = fields.size() == 4 ? fields[0] : fields[0] + "," + fields[1];
    arrow::StringBuilder text;
    ASSERT_TRUE(text.Append(fields[fields.size() - 3]).ok());
    ASSERT_OK_AND_ASSIGN(
        const ArrayPtr value,
        FromArrow(CastExactly(*text.Finish(), ParseColumns("c " + type).value()->field(0)->type())));
    EXPECT_EQ(static_cast<int32_t>(lake::BucketHashes(*value)[0]), std::stoi(fields[fields.size() - 2]))
        << line;
  }
  EXPECT_GT(count, 20);
}

// Each runs with the rows inlined, in files, and published within the commit.
class KeyedWays : public KeyedTest, public testing::WithParamInterface<TableOptions> {};
INSTANTIATE_TEST_SUITE_P(, KeyedWays,
                         testing::Values(TableOptions{}, TableOptions{{"data_inlining_row_limit", "0"}},
                                         TableOptions{{"async_publish", "false"}}));

TEST_P(KeyedWays, K1TheLaterChangeOfALoadWins) {
  CreateKeyed({.buckets = 3}, GetParam());
  const int64_t first = ours.Apply({{1, 10}, {2, 20}, {3, 30}});
  ours.Apply({{1, 0, kDelete}, {1, 11}, {2, 21}, {2, 0, kDelete}, {4, 40}, {4, 41}, {9, 0, kDelete}});
  EXPECT_EQ(Read(), (Contents{{1, 11}, {3, 30}, {4, 41}}));
  EXPECT_EQ(Read(first), (Contents{{1, 10}, {2, 20}, {3, 30}}));
}

TEST_P(KeyedWays, K2AKeyThatComesBackHasOneRow) {
  CreateKeyed({}, GetParam());
  ours.Apply(SameValue(0, 20, 1));
  for (int64_t round = 2; round < 6; ++round) {
    ours.Apply({{7, 0, kDelete}});
    if (round % 2 == 0) {
      ASSERT_OK(lake->Compact("t"));
    }
    if (round > 3) ours = NewProcess();
    EXPECT_FALSE(Read().contains(7));
    ours.Apply({{7, round}});
    EXPECT_EQ(Read().at(7), round);
  }
  EXPECT_EQ(Read().size(), 20);
}

TEST_P(KeyedWays, K5TheLargerSequenceWinsAndATieGoesToTheLaterLoad) {
  CreateKeyed({.sequence = "v"}, GetParam(), "id BIGINT, v BIGINT, note VARCHAR");
  const arrow::FieldVector fields = {field("id", arrow::int64()), field("v", arrow::int64()),
                                     field("note", arrow::utf8())};
  for (const char* rows :
       {R"([[1, 5, "first"], [2, 9, "newer"], [2, 8, "older"]])", R"([[1, 5, "tie"], [2, -1, "oldest"]])"})
    ASSERT_OK(Load(RowsOf(fields, rows)));
  ASSERT_OK(lake->Compact("t"));
  EXPECT_EQ(Text(), "1|5|tie;2|9|newer");

  ours.Apply({{1, 7, kDelete}, {2, 8, kDelete}, {3, 4, kDelete}});
  ASSERT_OK(lake->Compact("t"));
  ours = NewProcess();
  ours.Apply({{1, 6}, {3, 3}, {3, 2, kDelete}});
  ours.Apply({{3, 3}});
  EXPECT_EQ(Read(), (Contents{{2, 9}}));
  ours.Apply({{1, 7}, {3, 5}});
  EXPECT_EQ(Read(), (Contents{{1, 7}, {2, 9}, {3, 5}}));
}

TEST_P(KeyedWays, AReplaceStartsAfresh) {
  CreateKeyed({.sequence = "v"}, GetParam());
  ours.Apply({{1, 9}, {2, 9, kDelete}, {3, 9}});
  ours.Apply({{1, 1}, {1, 2}}, {.replace = true});
  ours.Apply({{2, 1}, {1, 3}});
  EXPECT_EQ(Read(), (Contents{{1, 3}, {2, 1}}));
}

TEST_F(KeyedTest, ADeleteBeatsOlderRowsOnlyForItsRetention) {
  CreateKeyed({.sequence = "v"}, {{"deleted_key_retention", "0"}});
  ours.Apply({{1, 7, kDelete}});
  ours.Apply({{1, 6}});
  EXPECT_EQ(Read(), (Contents{{1, 6}}));
  ASSERT_OK(lake->Expire({}));
  EXPECT_EQ(Sql("SELECT count(*) FROM headrace_deleted_key"), "0");
}

TEST_F(KeyedTest, TheLaterRowWinsWhateverTheThreadsAndHoweverLittleTheMemory) {
  CreateKeyed({.sorted_by = {{"v", true}}, .buckets = 2}, {{"target_file_size", "64KB"}});
  ours = NewProcess({.key_memory_bytes = 2 << 20});
  Contents wanted;
  for (int64_t load = 0; load < 2; ++load) {
    std::vector<Batch> batches;
    for (int64_t i = 0; i < 30; ++i) {
      const Changes changes = SameValue(i * 500 + load, 4000, i + 100 * load, 1 + i % 3, i % 7 == 3);
      ApplyTo(wanted, changes);
      batches.push_back(BatchOf(*RowsOfChanges(changes), i, i * 4000));
    }
    ASSERT_OK_AND_ASSIGN(HandLoad hand,
                         HandLoad::Begin(*ours.sink, *RowsOfChanges({})->schema(),
                                         {.budget = std::make_shared<Budget>(1 << 20), .max_writers = 4}));
    ASSERT_OK(hand.WriteInParallel(std::move(batches), 4));
    ASSERT_OK(ours.WhenVisible(hand.Commit().value().label).get());
    EXPECT_TRUE(Read() == wanted);
  }
  EXPECT_LE(ours.stats().index_memory_bytes, 1 << 20);
  EXPECT_EQ(lake->DescribeTable("t")->unsorted_files, 0);
}

TEST_F(KeyedTest, K1MergedLoadsApplyInOrderWithoutThoseThatAreLeftOut) {
  CreateKeyed();
  ours.Apply({{1, 1}, {2, 1}}, {.label = "old"});
  const std::pair<std::string, Changes> small[] = {{"a", {{1, 0, kDelete}, {2, 2}}},
                                                   {"old", {{5, 5}}},
                                                   {"b", {{1, 3}, {2, 0, kDelete}}},
                                                   {"a", {{6, 6}}},
                                                   {"c", {{7, 7}}}};
  LoadSpec spec = {.table = "t"};
  ASSERT_OK(SetSchema(spec, *RowsOfChanges({})->schema()));
  ASSERT_OK_AND_ASSIGN(const auto insert, ours.sink->Begin({.spec = spec}, nullptr));
  Batch batch;
  std::vector<PendingLoad> loads;
  for (const auto& [label, changes] : small) {
    loads.push_back({{label, changes.size()}, std::exchange(batch.rows, batch.rows + changes.size())});
    batch.chunks.push_back(BatchOf(*RowsOfChanges(changes), 0, 0).chunks[0]);
  }
  ASSERT_OK(insert->NewWriter().value()->Write(batch, nullptr));
  ASSERT_OK(insert->Commit(loads, nullptr));
  for (size_t i = 0; i < loads.size(); ++i) {
    EXPECT_EQ(loads[i].receipt.duplicate, i % 2 == 1) << i;
    EXPECT_EQ(loads[i].receipt.visible, i == 1) << i;
  }
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Read(), (Contents{{1, 3}, {7, 7}}));
}

TEST_F(KeyedTest, PreparedLoadsApplyInTheOrderOfTheirCommit) {
  CreateKeyed();
  ours.Apply({{1, 1}, {2, 1}});
  ASSERT_OK(Prepare(RowsOfChanges({{1, 2}, {3, 2}}), {.label = "second"}));
  ASSERT_OK(Prepare(RowsOfChanges({{1, 3}, {2, 0, kDelete}}), {.label = "first"}));
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK_AND_ASSIGN(const auto receipts, ours.sink->CommitPrepared("t", {"first", "second"}));
  EXPECT_FALSE(receipts[1].visible);
  EXPECT_TRUE(sink->CommitPrepared("t", {"first", "second"}).value()[0].duplicate);
  EXPECT_ERROR(sink->AbortPrepared("t", "first"), "has committed");
  ASSERT_OK(lake->Expire({}));  // It clears the staging folder.
  frozen.reset();
  ASSERT_OK(ours.store->publisher.Drain(kKeyedTableId));
  EXPECT_EQ(Read(), (Contents{{1, 2}, {3, 2}}));
  EXPECT_TRUE(Files(".staged").empty());
}

TEST_F(KeyedTest, KeysOfSeveralColumnsAreComparedWhole) {
  CreateKeyed({.key = {"a", "b"}, .buckets = 4}, {{"data_inlining_row_limit", "0"}},
              "a VARCHAR, b VARCHAR, v INTEGER");
  const arrow::FieldVector fields = {field("a", arrow::utf8()), field("b", arrow::utf8()),
                                     field("v", arrow::int32())};
  ASSERT_OK(Load(RowsOf(
      fields, R"([["ab", "", 1], ["a", "b", 1], ["", "ab", 1], ["a\u0000", "b", 1], ["A", "b", 1]])")));
  ASSERT_OK(lake->Publish());
  ASSERT_OK(Load(RowsOf(fields, R"([["a", "b", 2], ["", "", 2]])")));
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(lake->Count("t").value(), 6);
  EXPECT_EQ(lake->Count("t", {.where = ScanFilter{.condition = "v = 2"}}).value(), 2);
}

TEST_F(KeyedTest, ABadRowFailsBeforeTheCommitWithItsNumber) {
  CreateKeyed({}, {}, "id VARCHAR, v BIGINT NOT NULL");
  const arrow::FieldVector fields = {field("id", arrow::utf8()), field("v", arrow::int64()),
                                     field("__op", arrow::utf8())};
  const std::pair<std::string, std::string> cases[] = {
      {R"([null, 1, "0"])", R"(row 2, column "id")"},
      {R"(["b", 1, "merge"])", R"(row 2, column "__op": "merge" is none of)"},
      {R"(["b", null, "upsert"])", R"(row 2, column "v": the column is NOT NULL)"},
      {"[\"" + std::string(3000, 'k') + "\", 1, null]", "row 2: its key takes 3003 bytes"}};
  for (const auto& [row, message] : cases) {
    const RecordBatchPtr rows = RowsOf(fields, R"([["a", null, "DELETE"], )" + row + "]");
    EXPECT_ERROR(Load(rows), message);
    EXPECT_ERROR(Prepare(rows, {}), message);  // Through files.
  }
  EXPECT_ERROR(Load(RowsOf({fields[1]}, "[[1]]")), R"(lacks the key column "id")");
  EXPECT_ERROR(Load(RowsOf({fields[0]}, R"([["a"]])")), "NOT NULL");
  EXPECT_EQ(Sql("SELECT committed_version FROM headrace_key"), "0");
  EXPECT_OK(Load(RowsOf({fields[0], fields[2]}, R"([["a", "delete"]])")));
}

TEST_F(KeyedTest, AKeyIsCheckedWhenItIsMadeAndThenKeepsItsColumns) {
  const auto columns = ParseColumns("id INTEGER, v BIGINT, tags VARCHAR[]").value();
  const std::pair<TableLayout, std::string> cases[] = {
      {{.key = {"none"}}, "no such column"},
      {{.key = {"tags"}}, "its type is list"},
      {{.key = {"id", "ID"}}, "in the key already"},
      {{.key = {"id"}, .buckets = 0}, "1 to 256 buckets"},
      {{.sequence = "v"}, "only a table with a primary key"}};
  for (const auto& [layout, message] : cases)
    EXPECT_ERROR(lake->CreateTable("t", *columns, {}, layout), message);
  CreateKeyed({.sorted_by = {{"w"}}, .sequence = "v"}, {}, "id INTEGER, v BIGINT, w BIGINT");
  EXPECT_ERROR(lake->AlterTable("t", {.drop_columns = {"v"}}), "is the sequence column");
  EXPECT_ERROR(lake->AlterTable("t", {.widen_columns = {field("id", arrow::int64())}}), "in the primary key");
  EXPECT_ERROR(lake->AlterTable("t", {.rename_columns = {{"w", "__OP"}}}), "loads mark their deletes");
  ASSERT_OK(lake->AlterTable("t", {.rename_columns = {{"id", "number"}}}));
  EXPECT_EQ(lake->DescribeTable("t")->key, std::vector<std::string>{"number"});
}

TEST_F(KeyedTest, APartialVersionIsPublishedThoughAnotherProgramHasMadeItsColumnNotNull) {
  CreateKeyed({}, {}, "id BIGINT, v BIGINT, w BIGINT");
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK_AND_ASSIGN(const Receipt receipt, ours.Commit({{1, 1}}));
  Sql("UPDATE ducklake_column SET nulls_allowed = false WHERE column_name = 'w'");
  frozen.reset();
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(sink->Lookup("t", receipt.label).value().phase, LoadState::Phase::kVisible);
}

TEST_F(KeyedTest, APreparedTransactionNamesItsOtherTables) {
  CreateKeyed();
  const RecordBatchPtr rows = RowsOfChanges({{1, 1}});
  ASSERT_OK(lake->CreateTable("u", *ParseColumns("id BIGINT, v BIGINT").value(), {}, {.key = {"id"}}));
  const TableLoad second = {.table = "u", .schema = EncodeSchema(*rows->schema()).value()};
  ASSERT_OK(Prepare(rows, {.label = "a", .more_tables = {second}}));
  EXPECT_EQ(sink->Lookup("t", "a").value().more_tables, std::vector<std::string>{"u"});
  EXPECT_EQ(sink->Lookup("u", "a").value().more_tables, std::vector<std::string>{"t"});
}

TEST_F(KeyedTest, AVersionThatWaitsFollowsTheColumnsThatALaterLoadAdds) {
  CreateKeyed();
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.Commit({{1, 1}, {2, 1}}));
  const arrow::FieldVector fields = {field("id", arrow::int64()), field("w", arrow::utf8()),
                                     field("__op", arrow::boolean())};
  ASSERT_OK(Load(RowsOf(fields, R"([[2, "new", false]])"), {.on_new_column = OnNewColumn::kAdd}));
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Text(), "1|1|NULL;2|1|new");
}

TEST_F(KeyedTest, SmallUpsertsWriteNoFile) {
  CreateKeyed({.buckets = 2});
  Contents wanted;
  const auto apply = [&](const Changes& changes) {
    ours.Apply(changes);
    ApplyTo(wanted, changes);
  };
  apply(SameValue(0, 2000, 0));
  for (int64_t i = 1; i <= 40; ++i) apply({{i * 37, i}, {i % 5, i}, {i * 41, 0, kDelete}});
  EXPECT_EQ(Files(".parquet").size(), 2);
  EXPECT_TRUE(Read() == wanted);
  ASSERT_OK(lake->Compact("t"));
  EXPECT_EQ(lake->Compact("t")->files_replaced, 0);
  EXPECT_EQ(lake->DescribeTable("t")->files, 2);
  EXPECT_EQ(lake->DescribeTable("t")->overlap_depth, 1);
  EXPECT_TRUE(Read() == wanted);
}

}  // namespace
}  // namespace headrace::test
