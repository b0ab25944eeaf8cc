// Order, memory, file sizes and casts.
#include <algorithm>
#include <random>
#include <thread>

#include <arrow/array/array_dict.h>
#include <arrow/array/util.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "lake/lake_fixture.h"
#include "lake/schema/parse_columns.h"

namespace headrace::test {
namespace {

using LakeOrder = LakeTest;
using LakeMemory = LakeTest;
using LakeColumns = LakeTest;

std::vector<Batch> RandomBatches(int64_t first, int64_t rows, int64_t largest, int width) {
  std::mt19937 random(first + rows);
  std::vector<Batch> batches;
  for (int64_t done = 0; done < rows;) {
    const int64_t count = std::min<int64_t>(rows - done, random() % 3 == 0 ? 1 : 1 + random() % largest);
    batches.push_back(BatchOf(*Numbered(first + done, count, width), batches.size(), done));
    done += count;
  }
  return batches;
}

absl::StatusOr<HandLoad> BeginWithBudget(Sink& sink, const std::shared_ptr<Budget>& budget,
                                         const std::string& table = "t") {
  return HandLoad::Begin(sink, *Numbered(0, 0)->schema(),
                         {.spec = {.table = table}, .budget = budget, .max_writers = 4});
}

TEST_F(LakeOrder, ManyWritersGiveSourceOrderInFilesNearTheTargetSize) {
  ASSERT_OK(
      Create("id BIGINT, text VARCHAR", {{"target_file_size", "500KB"}, {"parquet_row_group_size", "3000"}}));
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, std::make_shared<Budget>(64 << 20)));
  ASSERT_OK(load.WriteInParallel(RandomBatches(0, 200'000, 5000, 8), 6));
  EXPECT_EQ(Files(".parquet").size(), 0);
  ASSERT_OK(load.Commit());
  EXPECT_EQ(Ids(), Counting(0, 200'000));
  EXPECT_GT(Files().size(), 3);
  EXPECT_EQ(
      Sql("SELECT count(*) <= 1 FROM ducklake_data_file WHERE file_size_bytes NOT BETWEEN 450000 AND 550000"),
      "1");
}

TEST_F(LakeOrder, BatchesInAnyOrderAreReleasedAtOnceAndLandInOneFile) {
  std::vector<Batch> batches = RandomBatches(0, 20'000, 500, 8);
  std::ranges::shuffle(batches, std::mt19937(1));  // NOLINT(bugprone-random-generator-seed)
  Budget server(1 << 20);
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, std::make_shared<Budget>(64 << 20)));
  for (Batch& batch : batches) {
    batch.reservation = server.TryReserve(1, nullptr).value();
    load.rows += batch.rows;
    ASSERT_OK(load.writers.emplace_back(load.insert->NewWriter().value())->Write(batch, nullptr));
    batch = {};
    EXPECT_EQ(server.used(), 0);
  }
  ASSERT_OK(load.Commit());
  EXPECT_EQ(Ids(), Counting(0, 20'000));
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(LakeOrder, ALoadWithAMissingBatchDoesNotCommit) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, Start(Numbered(0, 10)));
  ++load.batches;
  ++load.written[0].first;
  ASSERT_OK(load.Write(*Numbered(20, 10)));
  EXPECT_ERROR(load.Commit(), "written in order");
  EXPECT_ERROR(lake->Count("t"), "no table");
  EXPECT_EQ(Files().size(), 0);
}

TEST_F(LakeMemory, AFullBudgetBlocksALaterBatchButNeverTheLowestMissingOne) {
  const auto budget = std::make_shared<Budget>(1 << 20);
  const Reservation all = budget->TryReserve(1 << 20, nullptr).value();
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, budget));
  Writer& writer = *load.writers.emplace_back(load.insert->NewWriter().value());
  Batch later = BatchOf(*Numbered(10, 10), 1, 10);
  int wakes = 0;
  ASSERT_TRUE(IsBlocked(writer.Write(later, [&] { ++wakes; })));
  EXPECT_EQ(wakes, 0);

  Budget server(1);
  Batch head = BatchOf(*Numbered(0, 10), 0, 0);
  head.reservation = server.TryReserve(1, nullptr).value();
  ASSERT_OK(load.insert->NewWriter().value()->Write(head, nullptr));
  EXPECT_EQ(server.used(), 0);
  EXPECT_EQ(wakes, 1);
  ASSERT_OK(writer.Write(later, nullptr));
  load.rows = 20;
  ASSERT_OK(load.Commit());
  EXPECT_EQ(Ids(), Counting(0, 20));
}

TEST_F(LakeMemory, EveryChunkThatIsHeldIsCounted) {
  const auto budget = std::make_shared<Budget>(2 << 20);
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, budget));
  Writer& writer = *load.writers.emplace_back(load.insert->NewWriter().value());
  std::vector<std::pair<std::weak_ptr<const void>, size_t>> sent;
  for (Batch& batch : RandomBatches(0, 40'000, 1000, 200)) {
    sent.emplace_back(batch.chunks[0].owner, batch.bytes);
    load.rows += batch.rows;
    ASSERT_OK(writer.Write(batch, nullptr));
    batch = {};
    size_t held = 0;
    for (const auto& [owner, bytes] : sent) held += owner.expired() ? 0 : bytes;
    ASSERT_LE(held, budget->used());
  }
  ASSERT_OK(load.Commit());
  EXPECT_EQ(budget->used(), 0);
  EXPECT_EQ(Ids(), Counting(0, 40'000));
}

TEST_F(LakeMemory, ManyLoadsFinishOnABudgetOfAFewBatches) {
  const auto budget = std::make_shared<Budget>(256 << 10);
  std::vector<std::jthread> loaders;
  loaders.reserve(12);
  for (int i = 0; i < 12; ++i) {
    loaders.emplace_back([&, i] {
      ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, budget, "t" + std::to_string(i)));
      ASSERT_OK(load.WriteInParallel(RandomBatches(i, 20'000, 2000, 40), 3));
      ASSERT_OK(load.Commit());
    });
  }
  loaders.clear();
  EXPECT_EQ(budget->used(), 0);
  for (int i = 0; i < 12; ++i) EXPECT_EQ(Ids("t" + std::to_string(i)), Counting(i, 20'000));
}

TEST_F(LakeMemory, ARowLargerThanTheBudgetLoads) {
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, std::make_shared<Budget>(1 << 20)));
  ASSERT_OK(load.WriteInParallel(RandomBatches(0, 5, 2, 3 << 20), 3));
  ASSERT_OK(load.Commit());
  EXPECT_EQ(Ids(), Counting(0, 5));
}

TEST_F(LakeMemory, ADictionaryIsExpandedALittleAtATime) {
  const auto text =
      arrow::MakeArrayFromScalar(arrow::StringScalar(std::string(100'000, 'x')), 1).ValueOrDie();
  const auto zeros = arrow::MakeArrayFromScalar(arrow::Int8Scalar(0), 3000).ValueOrDie();
  const auto coded = arrow::DictionaryArray::FromArrays(zeros, text).ValueOrDie();
  const int64_t peak_before = arrow::default_memory_pool()->max_memory();
  ASSERT_OK(Load(arrow::RecordBatch::Make(arrow::schema({{"text", coded->type()}}), 3000, {coded})));
  EXPECT_LT(arrow::default_memory_pool()->max_memory(), peak_before + (16 << 20));
  EXPECT_EQ(lake->Count("t").value(), 3000);
}

TEST_F(LakeMemory, AFailureWakesBlockedWriters) {
  ASSERT_OK(Create("id UTINYINT, text VARCHAR"));
  ASSERT_OK_AND_ASSIGN(HandLoad load, BeginWithBudget(*sink, std::make_shared<Budget>(1)));
  EXPECT_ERROR(load.WriteInParallel(RandomBatches(0, 2000, 20, 8), 4), R"(row 257, column "id": "256")");
  EXPECT_ERROR(load.Commit(), "row 257");
  EXPECT_EQ(Files().size(), 0);
}

TEST_F(LakeColumns, MatchByNameWithoutCaseAndMissingOnesGetTheirDefault) {
  ASSERT_OK(Create("a INTEGER, B VARCHAR, c DATE, d DOUBLE, s STRUCT(x INTEGER, y VARCHAR)"));
  Sql("UPDATE ducklake_column SET default_value = '2026-01-02' WHERE column_name = 'c'");
  const auto inner = arrow::struct_({{"Y", arrow::utf8()}});
  ASSERT_OK(Load(RowsOf({field("b", arrow::utf8()), field("S", inner), field("A", arrow::int64())},
                        R"([["x", ["in"], 1], [null, null, 2]])")));
  EXPECT_EQ(Text(), R"(1|x|2026-01-02|NULL|{"x":null,"y":"in"};2|NULL|2026-01-02|NULL|NULL)");

  Sql("UPDATE ducklake_column SET default_value = 'today()', default_value_type = 'expression' WHERE "
      "column_name = 'c'");
  EXPECT_ERROR(Load(RowsOf({field("a", arrow::int64())}, "[[1]]")), R"(column "c": it is missing)");
}

TEST_F(LakeColumns, AnExtraOneIsRefusedByNameOrIgnored) {
  ASSERT_OK(Create("id BIGINT"));
  EXPECT_ERROR(Load(Numbered(0, 2)), R"(the table has no column "text")");
  ASSERT_OK(Load(Numbered(0, 2), {.on_new_column = OnNewColumn::kIgnore}));
  EXPECT_EQ(Text(), "0;1");
  EXPECT_ERROR(Load(RowsOf({field("id", arrow::int8()), field("ID", arrow::int8())}, "[[1, 2]]")),
               "appears twice");
}

TEST_F(LakeColumns, NotNullIsEnforced) {
  ASSERT_OK(Create("a BIGINT NOT NULL, b BIGINT"));
  const auto refused = Load(RowsOf({field("a", arrow::int64())}, "[[1], [2], [null]]"));
  EXPECT_EQ(OutcomeOf(refused), Outcome::kRefused);
  EXPECT_ERROR(refused, R"(row 3, column "a": NULL is not allowed)");
  EXPECT_ERROR(Load(RowsOf({field("b", arrow::int64())}, "[[1]]")), R"(column "a" is NOT NULL)");
}

TEST_F(LakeColumns, ACastKeepsTheValueOrNamesItsRowAndColumn) {
  struct Case {
    std::shared_ptr<arrow::DataType> from;
    std::string to, fits, stored, does_not_fit, shown;
  };
  using arrow::TimeUnit;
  const Case cases[] = {
      {arrow::int64(), "TINYINT", "-128", "-128", "128", "128"},
      {arrow::int8(), "UBIGINT", "1", "1", "-1", "-1"},
      {arrow::int64(), "DOUBLE", "1152921504606846976", "1.152921504606847e+18", "9007199254740993",
       "9007199254740993"},
      {arrow::int64(), "DECIMAL(4,1)", "999", "999.0", "1000", "1000"},
      {arrow::int64(), "BOOLEAN", "1", "true", "2", "2"},
      {arrow::float64(), "BIGINT", "3.0", "3", "1.5", "1.5"},
      {arrow::float64(), "FLOAT", "NaN", "nan", "0.1", "0.1"},
      {arrow::float64(), "DECIMAL(9,2)", "0.07", "0.07", "0.125", "0.125"},
      {arrow::decimal128(38, 2), "DOUBLE", R"("0.10")", "0.1", R"("12345678901234567890.12")",
       "12345678901234567890.12"},
      {arrow::decimal128(9, 3), "DECIMAL(9,2)", R"("1.250")", "1.25", R"("1.255")", "1.255"},
      {arrow::float64(), "DECIMAL(38,38)", "1e-38", "0." + std::string(37, '0') + "1", "1e-300", "1e-300"},
      {arrow::float64(), "DECIMAL(20,2)", "1e17", "100000000000000000.00", "1e300", "1e+300"},
      {arrow::utf8(), "DECIMAL(2,2)", R"("00.050")", "0.05", R"("1")", "1"},
      {arrow::decimal128(9, 1), "INTEGER", R"("7.0")", "7", R"("7.5")", "7.5"},
      {arrow::utf8(), "DOUBLE", R"("12.5")", "12.5", R"("12,50")", "12,50"},
      {arrow::utf8(), "DECIMAL(9,2)", R"("1.5")", "1.50", R"("1.555")", "1.555"},
      {arrow::large_utf8(), "DATE", R"("2024-02-29")", "2024-02-29", R"("2026-02-29")", "2026-02-29"},
      {arrow::utf8(), "TIME", R"("01:02:03.5")", "01:02:03.5", R"("25:00:00")", "25:00:00"},
      {arrow::utf8(), "TIMESTAMPTZ", R"("2026-01-01T01:00:00+01:00")", "2026-01-01 00:00:00+00", R"("now")",
       "now"},
      {arrow::utf8(), "UUID", R"("0123456789ABCDEF0123456789abcdef")", "01234567-89ab-cdef-0123-456789abcdef",
       R"("x")", "x"},
      {arrow::utf8(), "JSON", R"("[1e3, {}]")", "[1e3, {}]", R"("[1,]")", "[1,]"},
      {arrow::timestamp(TimeUnit::NANO), "TIMESTAMP", "-1000", "1969-12-31 23:59:59.999999", "1",
       "00:00:00.000000001"},
      {arrow::timestamp(TimeUnit::SECOND), "DATE", "86400", "1970-01-02", "1", "1970-01-01 00:00:01"},
      {arrow::timestamp(TimeUnit::SECOND), "TIMESTAMP_S", "1", "1970-01-01 00:00:01", "10000000000000",
       "318857-05-20"},
      {arrow::date32(), "TIMESTAMP_NS", "1", "1970-01-02 00:00:00", "200000", "2517-08-01"},
      {arrow::time64(TimeUnit::NANO), "TIME", "1000", "00:00:00.000001", "1", "00:00:00.000000001"},
      {arrow::duration(TimeUnit::MICRO), "INTERVAL", "90000001000", "1 day 01:00:00.001", "1",
       "00:00:00.000001"},
      {arrow::large_list(arrow::int64()), "TINYINT[]", "[1, null]", "[1,null]", "[1, 300]", "300"},
  };
  for (const Case& test : cases) {
    SCOPED_TRACE(test.from->ToString() + " to " + test.to);
    ASSERT_OK(Create("v " + test.to));
    const std::string good = "[[null], [" + test.fits + "]";
    const auto refused =
        Load(RowsOf({field("v", test.from)}, good + ", [" + test.does_not_fit + "], [null]]"));
    EXPECT_EQ(OutcomeOf(refused), Outcome::kRefused);
    EXPECT_ERROR(refused, R"(row 3, column "v")");
    EXPECT_ERROR(refused, test.shown);
    EXPECT_OK(Load(RowsOf({field("v", test.from)}, good + "]")));
    EXPECT_EQ(Text(), "NULL;" + test.stored);
    ASSERT_OK(lake->DropTable("t"));
  }
}

TEST_F(LakeColumns, TypesThatCannotMeetAreRefusedBeforeAnyRow) {
  EXPECT_ERROR(Start(RowsOf({field("v", arrow::decimal256(50, 0))}, "[]")),
               R"(column "v": decimal256(50, 0))");
  ASSERT_OK(Create("v DATE"));
  EXPECT_ERROR(Start(RowsOf({field("v", arrow::int64())}, "[]")),
               R"(column "v": BIGINT cannot be stored as DATE)");
}

TEST_F(LakeColumns, DefinitionsAreReadAsSqlAndMistakesAreNamed) {
  ASSERT_OK(Create(
      R"(a int8 not null, "b ""c""" numeric(9), m map(text, double precision[]), z timestamp with time zone)"));
  std::string text;
  const TableInfo info = lake->DescribeTable("T").value();
  for (const ColumnInfo& column : info.columns)
    text += column.name + (column.nullable ? ":" : "!") + column.type + " ";
  EXPECT_EQ(text, R"(a!BIGINT b "c":DECIMAL(9,0) m:MAP(VARCHAR, DOUBLE[]) z:TIMESTAMPTZ )");
  EXPECT_ERROR(ParseColumns("a HUGEINT"), R"(column "a": "HUGEINT" is not a type)");
  EXPECT_ERROR(ParseColumns("a INT b INT"), "expected a comma");
  EXPECT_ERROR(ParseColumns("a INT, A INT"), "appears twice");
  EXPECT_ERROR(ParseColumns("a DECIMAL(39,0)"), "1 to 38 digits");
  std::string deep = "a ";
  for (int i = 0; i < 10'000; ++i) deep += "STRUCT(a ";
  EXPECT_ERROR(ParseColumns(deep), "at most 32 deep");
}

}  // namespace
}  // namespace headrace::test
