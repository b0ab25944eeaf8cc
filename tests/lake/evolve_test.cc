// Columns that loads add, and columns that change their type, while other writers are at work.
#include <thread>

#include <arrow/api.h>
#include <gtest/gtest.h>

#include "columnar/conversion.h"
#include "headrace/columnar.h"
#include "keyed_fixture.h"
#include "lake/schema/parse_columns.h"
#include "lake_fixture.h"

namespace headrace::test {
namespace {

arrow::FieldVector FieldsFromSql(const std::string& sql) { return ParseColumns(sql).value()->fields(); }

RecordBatchPtr SqlRows(const std::string& columns, const std::string& json) {
  return RowsOf(FieldsFromSql(columns), json);
}

std::shared_ptr<arrow::Field> GuessedInteger(const std::string& name) {
  return arrow::field(name, arrow::int64(), true, arrow::key_value_metadata({kGuessedTypeKey}, {""}));
}

// Each test runs with rows that the load holds until its commit, and with rows that it has written to files.
class LakeEvolution : public LakeTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    LakeTest::SetUp();
    if (GetParam()) AllowInlining();
  }

  std::shared_ptr<arrow::Schema> Described() const {
    const TableSchema table = sink->Describe("t").value();
    return ChunkDecoder::Make({.format = table.format, .schema = table.schema}).value().schema();
  }

  bool IsGuessed(int column) const {
    const auto metadata = Described()->field(column)->metadata();
    return metadata && metadata->Contains(kGuessedTypeKey);
  }

  absl::Status Retype(const std::string& columns) {
    return lake->AlterTable("t", {.retype_columns = FieldsFromSql(columns)});
  }

  const LoadSpec adding = {.on_new_column = OnNewColumn::kAdd};
};

INSTANTIATE_TEST_SUITE_P(Held, LakeEvolution, testing::Bool());

TEST_P(LakeEvolution, ALoadAddsFieldsAtAnyDepth) {
  ASSERT_OK(Load(SqlRows("s STRUCT(a INT), l STRUCT(b INT)[], m MAP(VARCHAR, STRUCT(c INT))",
                         R"([[[1], [[2]], [["k", [3]]]]])")));
  const RecordBatchPtr more =
      SqlRows("s STRUCT(x STRUCT(y INT), A INT), l STRUCT(z INT)[], m MAP(VARCHAR, STRUCT(w INT))",
              R"([[[[4], 5], [[6]], [["k", [7]]]]])");
  EXPECT_ERROR(Load(more), R"(the table has no field "x")");
  ASSERT_OK(Load(more, adding));
  const std::string rows = R"({"a":1,"x":null}|[{"b":2,"z":null}]|{"k":{"c":3,"w":null}};)"
                           R"({"a":5,"x":{"y":4}}|[{"b":null,"z":6}]|{"k":{"c":null,"w":7}})";
  EXPECT_EQ(Text(), rows);
  ASSERT_OK(lake->Compact("t"));
  EXPECT_EQ(Text(), rows);
}

TEST_P(LakeEvolution, WhatHasNoTypeYetIsLeftOutUntilAValueComes) {
  ASSERT_OK(Load(SqlRows("s STRUCT(a INT)", "[[[1]]]")));
  const auto untyped = arrow::field("n", arrow::null());
  ASSERT_OK(
      Load(RowsOf({arrow::field("s", arrow::struct_({untyped})), untyped}, "[[[null], null]]"), adding));
  ASSERT_OK(Load(RowsOf({untyped}, "[[null]]"), adding));
  EXPECT_EQ(Text(), R"({"a":1};{"a":null};NULL)");
  ASSERT_OK(Load(SqlRows("s STRUCT(n INT[]), n INT", "[[[[2]], 3]]"), adding));
  EXPECT_EQ(Text("t", {.columns = {"n"}}), "NULL;NULL;NULL;3");
}

TEST_P(LakeEvolution, AnEmptyListOrAStructOfNullsDoesNotBecomeNull) {
  ASSERT_OK(Create("id BIGINT"));
  ASSERT_OK(Load(RowsOf({arrow::field("l", arrow::list(arrow::null())),
                         arrow::field("s", arrow::struct_({arrow::field("n", arrow::null())}))},
                        "[[[], [null]]]"),
                 adding));
  EXPECT_EQ(Text(), R"(NULL|[]|{"n":null})");
}

TEST_P(LakeEvolution, LoadsThatAddColumnsAtOnceTakeTheTypesThatWon) {
  ASSERT_OK(Create("id BIGINT"));
  ASSERT_OK_AND_ASSIGN(HandLoad plain, Start(SqlRows("id BIGINT", "[[2]]")));
  ASSERT_OK_AND_ASSIGN(HandLoad other,
                       Start(SqlRows("b VARCHAR, a DOUBLE, id INT", R"([["x", 7, 3]])"), adding));
  ASSERT_OK_AND_ASSIGN(HandLoad fraction, Start(SqlRows("a DOUBLE", "[[1.5]]"), adding));
  ASSERT_OK_AND_ASSIGN(HandLoad zeros, Start(SqlRows("a VARCHAR", R"([["007"]])"), adding));
  ASSERT_OK(Load(RowsOf({GuessedInteger("a")}, "[[1]]"), adding));
  ASSERT_OK(plain.Commit());
  ASSERT_OK(other.Commit());
  EXPECT_ERROR(fraction.Commit(), R"(column "a": "1.5" cannot be stored exactly as BIGINT)");
  EXPECT_ERROR(zeros.Commit(), R"("007" would lose its leading zeros)");
  EXPECT_EQ(Text(), "NULL|1|NULL;2|NULL|NULL;3|7|x");
  EXPECT_EQ(Files().size(), GetParam() ? 0 : 3);
}

TEST_P(LakeEvolution, LoadsThatCreateTheTableAtOnceTakeTheColumnsThatWon) {
  ASSERT_OK_AND_ASSIGN(HandLoad swapped, Start(SqlRows("b INT[], a INT", "[[[3], 4]]")));
  ASSERT_OK_AND_ASSIGN(HandLoad untyped,
                       Start(RowsOf({arrow::field("b", arrow::null())}, "[[null]]"), {.label = "p"}));
  ASSERT_OK(Load(SqlRows("a BIGINT, b BIGINT[]", "[[1, [2]]]")));
  ASSERT_OK(swapped.Commit());
  ASSERT_OK(untyped.Prepare());
  ASSERT_OK(sink->CommitPrepared("t", {"p"}));
  EXPECT_EQ(Text(), "1|[2];4|[3];NULL|NULL");
}

TEST_P(LakeEvolution, AKeyedLoadKeepsItsDeletesWhenItFollowsAnother) {
  ASSERT_OK(lake->CreateTable("t", *ParseColumns("id BIGINT, s STRUCT(a INT)").value(), {}, {.key = {"id"}}));
  ASSERT_OK(Load(SqlRows("id BIGINT", "[[1]]")));
  // A load into a keyed table goes to files only if it is large.
  const std::string pad(GetParam() ? 1 : 9 << 20, 'x');
  const RecordBatchPtr rows = SqlRows("id BIGINT, s STRUCT(c INT), pad VARCHAR, __op INT",
                                      R"([[1, null, null, 1], [3, [5], ")" + pad + R"(", 0]])");
  ASSERT_OK_AND_ASSIGN(HandLoad late, Start(rows, adding));
  ASSERT_OK(late.Write(*rows));
  ASSERT_OK(Load(SqlRows("id BIGINT, s STRUCT(b INT)", "[[2, [4]]]"), adding));
  ASSERT_OK(late.Commit());
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Text("t", {.columns = {"id", "s"}}),
            R"(2|{"a":null,"b":4,"c":null};3|{"a":null,"b":null,"c":5})");
}

TEST_P(LakeEvolution, ManyProcessesCreateAndAddAtOnce) {
  std::vector<std::jthread> writers(8);
  for (int i = 0; i < std::ssize(writers); ++i) {
    writers[i] = std::jthread([&, i] {
      const RecordBatchPtr rows =
          SqlRows(absl::StrCat("id BIGINT, c", i, " INT, shared ", i % 2 == 0 ? "INT" : "DOUBLE"),
                  absl::StrCat("[[", i, ", ", i, ", 1]]"));
      const auto own = Reopen().value()->sink();
      ASSERT_OK_AND_ASSIGN(HandLoad load, HandLoad::Begin(*own, *rows->schema(), {adding}));
      ASSERT_OK(load.Write(*rows));
      ASSERT_OK(load.Commit());
    });
  }
  writers.clear();
  EXPECT_EQ(lake->Count("t", {.where = {{"shared", ScanFilter::Op::kEqual, "1"}}}).value(), 8);
  for (int i = 0; i < 8; ++i) {
    const ScanFilter own_row = {absl::StrCat("c", i), ScanFilter::Op::kGreaterOrEqual, "0"};
    EXPECT_EQ(Text("t", {.columns = {"id", own_row.column}, .where = own_row}), absl::StrCat(i, "|", i));
  }
}

TEST_P(LakeEvolution, OperationsNeverBecomeAColumn) {
  const RecordBatchPtr changes = SqlRows("id BIGINT, __OP INT", "[[1, 1]]");
  EXPECT_ERROR(Load(changes), "does not exist; give --key");
  EXPECT_TRUE(lake->ListTables().value().empty());
  ASSERT_OK(Create("id BIGINT"));
  EXPECT_ERROR(Load(changes, adding), "has none; load into a new table");
}

TEST_P(LakeEvolution, AGuessIsRememberedUntilTheColumnIsRetyped) {
  ASSERT_OK(Load(RowsOf({GuessedInteger("a"), arrow::field("b", arrow::int64())}, "[[1, 2]]")));
  ASSERT_OK(Load(RowsOf({GuessedInteger("b"), GuessedInteger("c")}, "[[3, 4]]"), adding));
  ASSERT_OK(lake->AlterTable("t", {.rename_columns = {{"a", "zip"}}}));
  EXPECT_TRUE(IsGuessed(0) && !IsGuessed(1) && IsGuessed(2));
  ASSERT_OK(Reopen().value()->AlterTable("t", {.retype_columns = FieldsFromSql("zip BIGINT")}));
  EXPECT_TRUE(!IsGuessed(0) && IsGuessed(2));
  ASSERT_OK(Retype("c VARCHAR"));
  EXPECT_FALSE(IsGuessed(2));
}

TEST_P(LakeEvolution, DefaultsAndOptionsForLoadersAreDescribedAtOnce) {
  EXPECT_ERROR(Create("id BIGINT", {{"on_new_column", "yes"}}), "fail, ignore or add");
  EXPECT_ERROR(Create("id BIGINT", {{"time_precision", "round"}}), "exact or truncate");
  ASSERT_OK(Create("id BIGINT DEFAULT 5", {{"on_new_column", "Ignore"}}));
  EXPECT_EQ(*Described()->field(0)->metadata()->Get(kDefaultKey), "5");
  EXPECT_EQ(*Described()->metadata()->Get(kOnNewColumnKey), "ignore");
  EXPECT_FALSE(Described()->metadata()->Contains(kTimePrecisionKey));
  ASSERT_OK(Reopen().value()->AlterTable(
      "t", {.options = {{"on_new_column", "add"}, {"time_precision", "truncate"}}}));
  EXPECT_EQ(*Described()->metadata()->Get(kOnNewColumnKey), "add");
  EXPECT_EQ(*Described()->metadata()->Get(kTimePrecisionKey), "truncate");
  EXPECT_ERROR(Load(Numbered(0, 1)), R"(no column "text")");
}

TEST_P(LakeEvolution, RetypingWaitsForPreparedLoadsAndFailsRunningOnes) {
  ASSERT_OK(Prepare(Numbered(0, 2), {.label = "p"}));
  EXPECT_ERROR(Retype("id VARCHAR"), "has the prepared load");
  ASSERT_OK(sink->CommitPrepared("t", {"p"}));
  ASSERT_OK_AND_ASSIGN(HandLoad running, Start(Numbered(2, 1)));
  ASSERT_OK(Retype("id DOUBLE"));
  EXPECT_ERROR(running.Commit(), "had its columns changed");
  EXPECT_EQ(Text("t", {.columns = {"id"}}), "0.0;1.0");
}

TEST_P(LakeEvolution, RetypingKeepsEveryRowOfLoadsThatKeepComing) {
  int64_t rows = 20000;
  ASSERT_OK(Load(Numbered(0, rows)));
  std::jthread loader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const absl::Status status = Load(Numbered(rows, 1)).status();
      if (status.ok()) {
        ++rows;
      } else {
        EXPECT_ERROR(status, "had its columns changed");
      }
    }
  });
  const auto other = Reopen().value();
  for (const char* column : {"id DOUBLE", "id DECIMAL(20,2)", "id BIGINT"})
    EXPECT_OK(other->AlterTable("t", {.retype_columns = FieldsFromSql(column)}));
  loader = {};
  EXPECT_EQ(Ids(), Counting(0, rows));
  ASSERT_OK(lake->Compact("t"));
  EXPECT_EQ(Ids(), Counting(0, rows));
}

using KeyedColumns = KeyedTest;

TEST_F(KeyedColumns, RetypingChecksTheVersionsThatWaitAndKeepsDeletedKeys) {
  CreateKeyed({.sequence = "v"}, {}, "id BIGINT, v BIGINT, note VARCHAR DEFAULT '5'");
  ours.Apply({{1, 1}, {2, 9, kDelete}});
  const std::shared_ptr<void> frozen = ours.Freeze();
  const RecordBatchPtr rows = SqlRows("id BIGINT, v BIGINT, note VARCHAR", R"([[3, 1, "x"]])");
  ASSERT_OK_AND_ASSIGN(HandLoad waiting, HandLoad::Begin(*ours.sink, *rows->schema()));
  ASSERT_OK(waiting.Write(*rows));
  ASSERT_OK(waiting.Commit());
  const TableChange change = {.retype_columns = FieldsFromSql("note INTEGER")};
  EXPECT_ERROR(lake->AlterTable("t", change), R"(column "note": "x" is not)");
  EXPECT_ERROR(lake->AlterTable("t", {.retype_columns = FieldsFromSql("v DOUBLE")}),
               "is the sequence column");

  ASSERT_OK(ours.Commit({{3, 2}}, {.missing_columns = MissingColumns::kDefault}));
  ASSERT_OK(lake->AlterTable("t", change));
  ASSERT_OK(ours.Commit({{1, 2}, {2, 8}}));
  ASSERT_OK(lake->Publish());
  EXPECT_EQ(Text(), "3|2|5;1|2|5");
}

TEST_F(KeyedColumns, AKeptLabelBecomesVisibleWithItsVersion) {
  CreateKeyed();
  ours = NewProcess({.label_retention = absl::ZeroDuration()});
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.Commit({{1, 1}}, {.label = "kept", .keep_label = true}));
  EXPECT_EQ(sink->Lookup("t", "kept").value().phase, LoadState::Phase::kCommitted);
  frozen.reset();
  ASSERT_OK_AND_ASSIGN(const Receipt visible, ours.WhenVisible("kept").get());
  ASSERT_TRUE(visible.snapshot);
  EXPECT_EQ(Read(visible.snapshot), (Contents{{1, 1}}));
  EXPECT_TRUE(ours.Commit({{1, 2}}, {.label = "kept"}).value().duplicate);
}

}  // namespace
}  // namespace headrace::test
