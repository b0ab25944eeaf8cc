// Sort orders, flush, compaction, changes of columns, filters and expiry.
#include <algorithm>
#include <random>
#include <thread>

#include <absl/time/clock.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "lake/lake_fixture.h"
#include "lake/schema/parse_columns.h"
#include "support/await.h"

namespace headrace::test {
namespace {

constexpr ExpireOptions kExpireAll = {absl::ZeroDuration(), absl::ZeroDuration()};

class LakeUpkeep : public LakeTest {
 protected:
  absl::Status SortBy(const std::string& keys) {
    return lake->AlterTable("t", {.sorted_by = ParseSortOrder(keys).value()});
  }
  int64_t Newest() { return lake->ListSnapshots(1).value()[0].id; }

  // Loads the ids from 0 to `rows` in random order, in `loads` parts.
  std::vector<int64_t> LoadShuffled(int64_t rows, int64_t loads, int width) {
    std::vector<int64_t> ids = Counting(0, rows);
    std::ranges::shuffle(ids, std::mt19937(rows));
    for (int64_t first = 0; first < rows; first += rows / loads) {
      arrow::Int64Builder part;
      EXPECT_TRUE(part.AppendValues(ids.data() + first, rows / loads).ok());
      EXPECT_OK(Load(
          *Numbered(first, rows / loads, width)->SetColumn(0, field("id", arrow::int64()), *part.Finish())));
    }
    return ids;
  }
};

TEST_F(LakeUpkeep, ATableManyTimesTheMemoryIsSortedAndOldSnapshotsKeepTheirOrder) {
  ASSERT_OK(Create("id BIGINT, text VARCHAR", {{"target_file_size", "4MB"}}));
  const std::vector<int64_t> loaded = LoadShuffled(240'000, 6, 100);
  ASSERT_OK(Reopen().value()->AlterTable("t", {.sorted_by = SortOrder{{"ID"}}}));
  EXPECT_EQ(lake->DescribeTable("t").value().unsorted_files, lake->DescribeTable("t").value().files);
  ASSERT_OK_AND_ASSIGN(const RewriteResult result, lake->Compact("t", {.memory_bytes = 1 << 20}));
  EXPECT_GT(result.bytes_spilled, 20 << 20);
  EXPECT_EQ(Ids(), Counting(0, 240'000));
  ASSERT_OK_AND_ASSIGN(const TableInfo info, lake->DescribeTable("t"));
  EXPECT_TRUE(info.files > 4 && info.unsorted_files == 0 && info.overlapping_files == 0 &&
              info.overlap_depth == 1);
  EXPECT_EQ(lake->Compact("t").value().files_replaced, 0);
  EXPECT_EQ(Newest(), info.snapshot);

  ASSERT_OK(lake->AlterTable("t", {.sorted_by = SortOrder()}));
  EXPECT_EQ(Ids(), loaded);
  ASSERT_OK(lake->Compact("t", {.threads = 3}));
  EXPECT_EQ(Ids(), loaded);
  EXPECT_EQ(lake->Compact("t").value().files_replaced, 0);
}

TEST_F(LakeUpkeep, LoadsAreSortedAsTheyComeAndTheirRunsAreOnlyMerged) {
  ASSERT_OK(
      lake->CreateTable("t", *Numbered(0, 0)->schema(), {{"target_file_size", "1MB"}}, {{{"id", true}}}));
  LoadShuffled(200'000, 5, 8);
  EXPECT_EQ(lake->DescribeTable("t").value().overlap_depth, 5);
  ASSERT_OK_AND_ASSIGN(const RewriteResult merged, lake->Compact("t", {.memory_bytes = 2 << 20}));
  EXPECT_EQ(merged.files_presorted, 5);
  // Rows that lie beyond all others leave the large files alone.
  ASSERT_OK(Load(Numbered(200'000, 10)));
  ASSERT_OK(Load(Numbered(200'010, 10)));
  EXPECT_EQ(lake->Compact("t").value().files_replaced, 2);
  std::vector<int64_t> ids = Ids();
  std::ranges::reverse(ids);
  EXPECT_EQ(ids, Counting(0, 200'020));
}

TEST_F(LakeUpkeep, ThreadsShareTheReadingOfManySortedFilesWhetherTheyOverlapOrNot) {
  ASSERT_OK(
      lake->CreateTable("t", *Numbered(0, 0)->schema(), {{"parquet_row_group_size", "5000"}}, {{{"id"}}}));
  LoadShuffled(120'000, 4, 200);
  for (const int64_t first : {120'000, 150'000}) ASSERT_OK(Load(Numbered(first, 30'000, 200)));
  ASSERT_OK_AND_ASSIGN(const RewriteResult result,
                       lake->Compact("t", {.memory_bytes = 128 << 20, .threads = 4}));
  EXPECT_EQ(std::pair(result.files_presorted, result.bytes_spilled), std::pair(uint64_t{6}, uint64_t{0}));
  EXPECT_EQ(Ids(), Counting(0, 180'000));
}

TEST_F(LakeUpkeep, DifferencesOfEveryWidthAreReadBack) {
  ASSERT_OK(Create("id BIGINT"));
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<int64_t> ids;
  uint64_t id = 0;
  for (int shift = 0; shift < 64; ++shift) {
    for (int i = 0; i < 300; ++i) ids.push_back(static_cast<int64_t>(id += random() >> shift));
  }
  arrow::Int64Builder column;
  ASSERT_TRUE(column.AppendValues(ids).ok());
  ASSERT_OK(Load(arrow::RecordBatch::Make(arrow::schema({{"id", arrow::int64()}}), std::ssize(ids),
                                          arrow::ArrayVector{*column.Finish()})));
  EXPECT_EQ(Ids(), ids);
}

TEST_F(LakeUpkeep, TheSameSortOrderAgainChangesNothingAndItsColumnsAreGuarded) {
  ASSERT_OK(Create("a INTEGER, b VARCHAR, l INTEGER[]"));
  ASSERT_OK(SortBy("B desc nulls first, a"));
  const int64_t before = Newest();
  ASSERT_OK(SortBy(R"("b" DESC NULLS FIRST, A asc nulls last)"));
  EXPECT_ERROR(SortBy("a, c"), R"(cannot sort by "c")");
  EXPECT_ERROR(SortBy("l"), "which is a list");
  EXPECT_ERROR(ParseSortOrder("a % 3 UP"), "expected ASC");
  EXPECT_ERROR(lake->AlterTable("t", {.drop_columns = {"A"}}), R"(column "a" is in the table's sort order)");
  EXPECT_ERROR(lake->AlterTable("t", {.widen_columns = {field("a", arrow::int16())}}),
               "from INTEGER to SMALLINT");
  EXPECT_ERROR(lake->AlterTable("t", {.rename_columns = {{"a", "L"}}}), "already has");
  EXPECT_EQ(Newest(), before);
  ASSERT_OK(lake->AlterTable("t", {.rename_columns = {{"b", "order"}}}));
  EXPECT_EQ(lake->DescribeTable("t").value().sorted_by, R"("order" DESC NULLS FIRST, a ASC NULLS LAST)");
  EXPECT_EQ(Sql("SELECT begin_snapshot, end_snapshot FROM ducklake_sort_info"), "2|3;3|NULL");
  ASSERT_OK(lake->AlterTable("t", {.drop_columns = {"a"}, .sorted_by = SortOrder()}));
  EXPECT_EQ(lake->DescribeTable("t").value().sorted_by, "");
}

TEST_F(LakeUpkeep, ASortedFlushKeepsWhichRowsAreDeletedAtEverySnapshot) {
  AllowInlining();
  const arrow::FieldVector fields = {field("k", arrow::int32()), field("v", arrow::utf8())};
  ASSERT_OK(Load(RowsOf(fields, R"([[2, "a"], [1, "b"], [2, "c"]])")));
  ASSERT_OK(Load(RowsOf(fields, R"([[1, "d"], [null, "e"], [2, "f"]])"), {.replace = true}));
  ASSERT_OK(Load(RowsOf(fields, R"([[2, "g"], [1, "h"]])"), {.replace = true}));
  ASSERT_OK(Load(RowsOf(fields, R"([[1, "i"]])")));
  ASSERT_OK(SortBy("k"));
  for (const auto rewrite : {&Lake::Flush, &Lake::Compact}) {
    ASSERT_OK((*lake.*rewrite)("t", {}));
    EXPECT_EQ(Text("t", {.snapshot = 1}), "2|a;1|b;2|c");
    EXPECT_EQ(Text("t", {.snapshot = 2}), "1|d;NULL|e;2|f");
    EXPECT_EQ(Text("t", {.snapshot = 3}), "2|g;1|h");
    EXPECT_EQ(lake->Count("t", {.snapshot = 3}).value(), 2);
    EXPECT_EQ(Text(), "1|h;1|i;2|g");
  }
  // The flushed file and the one that took its deleted rows, each with its delete file.
  EXPECT_EQ(lake->Expire(kExpireAll).value().files_deleted, 4);
  EXPECT_EQ(Sql("SELECT record_count FROM ducklake_data_file"), "3");
}

TEST_F(LakeUpkeep, ALoadAddsItsNewColumnsOnceEvenIfAnotherRacesIt) {
  AllowInlining();
  ASSERT_OK(Load(RowsOf({field("id", arrow::int64())}, "[[7]]")));
  const LoadSpec add = {.on_new_column = OnNewColumn::kAdd};
  ASSERT_OK_AND_ASSIGN(HandLoad second, Start(Numbered(9, 1, 0), add));
  ASSERT_OK(Load(Numbered(8, 1, 0), add));
  ASSERT_OK(second.Commit());
  EXPECT_EQ(Text(), "7|NULL;8|;9|");
  ASSERT_OK(Prepare(Numbered(0, 1), {.label = "p"}));
  EXPECT_ERROR(Load(RowsOf({field("more", arrow::int64())}, "[[1]]"), add), "has the prepared load");
  EXPECT_ERROR(lake->AlterTable("t", {.drop_columns = {"text"}}), "has the prepared load");
}

TEST_F(LakeUpkeep, ExpiryKeepsTheFilesOfReadersAndOfLoadsThatHaveNotCommitted) {
  ASSERT_OK(Load(Numbered(0, 5), {.label = "old"}));
  ASSERT_OK(Load(Numbered(5, 5)));
  ASSERT_OK(Load(Numbered(0, 5), {.table = "gone"}));
  ASSERT_OK(lake->DropTable("gone"));
  ASSERT_OK(Prepare(Numbered(10, 5), {.label = "p"}));
  ASSERT_OK_AND_ASSIGN(HandLoad running, Start(Numbered(15, 130'000)));
  ASSERT_OK_AND_ASSIGN(const auto reader, lake->Scan("t"));
  ASSERT_OK(lake->Compact("t"));
  EXPECT_EQ(lake->Expire({absl::Hours(1)}).value().snapshots, 0);
  ASSERT_OK_AND_ASSIGN(const ExpireResult first, lake->Expire({absl::ZeroDuration()}));
  EXPECT_TRUE(first.snapshots == 5 && first.files_deleted == 0 && first.files_waiting == 3);
  EXPECT_EQ(reader->ToRecordBatches().ValueOrDie().size(), 2);
  EXPECT_EQ(lake->Expire(kExpireAll).value().files_deleted, 3);
  EXPECT_ERROR(lake->Count("t", {.snapshot = 1}), "no snapshot 1");
  EXPECT_EQ(Sql("SELECT table_name FROM ducklake_table"), "t");
  ASSERT_OK(sink->CommitPrepared("t", {"p"}));
  ASSERT_OK(running.Commit());
  EXPECT_TRUE(Load(Numbered(0, 5), {.label = "old"}).value().duplicate);
  EXPECT_EQ(Ids(), Counting(0, 130'015));
}

TEST_F(LakeUpkeep, AFileThatCannotBeDeletedHoldsUpNoOther) {
  if (OnS3()) GTEST_SKIP() << "a folder stands in for that file";
  for (const int64_t first : {0, 5}) ASSERT_OK(Load(Numbered(first, 5)));
  const std::filesystem::path obstacle = Files()[0].parent_path() / "obstacle";
  std::filesystem::create_directories(obstacle / "inside");
  Sql("INSERT INTO ducklake_files_scheduled_for_deletion VALUES (99, 'main/t/obstacle', TRUE, '2000-01-01 "
      "00:00:00+00')");
  ASSERT_OK(lake->Compact("t"));
  EXPECT_ERROR(lake->Expire(kExpireAll), "obstacle");
  EXPECT_EQ(Files(".parquet").size(), 1);
  EXPECT_EQ(Sql("SELECT data_file_id FROM ducklake_files_scheduled_for_deletion"), "99");
}

TEST_F(LakeUpkeep, ExpiryDeletesNothingOutsideTheLake) {
  ASSERT_OK(Load(Numbered(0, 5)));
  Sql("INSERT INTO ducklake_files_scheduled_for_deletion VALUES (8, '../catalog.sqlite', TRUE, '2000-01-01 "
      "00:00:00+00'), (9, '" +
      Files()[0].string() + "', FALSE, '2000-01-01 00:00:00+00')");
  EXPECT_EQ(lake->Expire(kExpireAll).value().files_deleted, 0);
  EXPECT_EQ(Ids(), Counting(0, 5));
}

TEST_F(LakeUpkeep, TwoSchedulesBesideLoadsLoseNoRowAndKeepTheFilesFew) {
  AllowInlining();
  const UpkeepOptions options = {.flush_rows = 3,
                                 .flush_after = absl::ZeroDuration(),
                                 .expire = {absl::ZeroDuration()},
                                 .interval = absl::Milliseconds(1),
                                 .on_error = [](const absl::Status& error) { ADD_FAILURE() << error; }};
  const auto keep_up = [&](const std::stop_token& stop) { Reopen().value()->RunUpkeep(options, stop); };
  const std::jthread schedules[] = {std::jthread(keep_up), std::jthread(keep_up)};
  int64_t rows = 0;
  for (int i = 0; i < 120; ++i) {
    const int64_t count = i % 5 == 4 ? 501 : 2;
    ASSERT_OK(Load(Numbered(std::exchange(rows, rows + count), count)));
    if (i % 20 == 0) {
      ASSERT_EQ(Ids(), Counting(0, rows));
    }
  }
  AwaitCondition([&] {
    const TableInfo info = lake->DescribeTable("t").value();
    return HasFailure() || (info.files > 0 && info.files < 16 && info.inlined_rows == 0);
  });
  EXPECT_EQ(Ids(), Counting(0, rows));
  EXPECT_EQ(lake->Check().value().size(), 0);
}

TEST_F(LakeUpkeep, ACompactionThatIsStoppedLeavesNothing) {
  LoadShuffled(100, 2, 8);
  std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(lake->Compact("t", {.stop = stop.get_token()}).status()));
  EXPECT_EQ(Files().size(), 2);
}

TEST_F(LakeUpkeep, AFilterSkipsFilesAndRowGroupsButNoRow) {
  ASSERT_OK(Create("id BIGINT, text VARCHAR", {{"parquet_row_group_size", "100"}}));
  for (int i = 0; i < 4; ++i) ASSERT_OK(Load(Numbered(1000 * i, 1000)));
  const ScanOptions options = {.columns = {"ID"},
                               .where = ScanFilter{.condition = "id=2100"},
                               .report = std::make_shared<ScanReport>()};
  EXPECT_EQ(Text("t", options), "2100");
  EXPECT_TRUE(options.report->files == 4 && options.report->files_skipped == 3);
  EXPECT_TRUE(options.report->row_groups == 10 && options.report->row_groups_skipped == 9);
  EXPECT_EQ(Text("t", {.columns = {"id"}, .where = ScanFilter{.condition = "id >= '999'"}, .limit = 3}),
            "999;1000;1001");
  EXPECT_ERROR(lake->Scan("t", {.where = ScanFilter{.condition = "id < 'x'"}}), R"("x" is not a BIGINT)");
  EXPECT_ERROR(lake->Scan("t", {.columns = {"nope"}}), R"(no column "nope")");
}

}  // namespace
}  // namespace headrace::test
