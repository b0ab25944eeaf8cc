// Reading data files at a snapshot, without a catalog.
#include "lake/read/file_rows.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/random.h"
#include "lake/random_rows.h"
#include "lake/read/delete_history.h"
#include "lake/read/filter.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"
#include "lake/sort/keys.h"
#include "lake/storage/storage.h"
#include "support/expect.h"
#include "types/value_text.h"

namespace headrace::test {
namespace {

using lake::BatchPtr;
using lake::Columns;
using lake::ListedFile;
using TextLines = std::vector<std::string>;

// A batch of BIGINT columns.
BatchPtr IntegerRows(const Columns& columns, const std::vector<std::vector<int64_t>>& values) {
  arrow::ArrayDataVector arrays;
  arrays.reserve(values.size());
  for (const std::vector<int64_t>& column : values) {
    arrays.push_back(arrow::ArrayData::Make(arrow::int64(), std::ssize(column),
                                            {nullptr, arrow::Buffer::FromVector(column)}, 0));
  }
  return arrow::RecordBatch::Make(lake::ArrowSchemaOf(columns, lake::FieldUse::kReading).value(),
                                  std::ssize(values[0]), arrays);
}

// Its batches are small, so that every file takes several.
std::shared_ptr<lake::ReadPlan> PlanAt(int64_t snapshot, const Columns& columns) {
  return lake::ReadPlan::Make(columns, snapshot, /*batch_bytes=*/2000).value();
}

class DataFileReading : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // Stores a file, and lists it as the catalog would.
  ListedFile Store(const Columns& columns, const std::vector<BatchPtr>& groups) {
    const EncodedFile encoded = EncodeFile(columns, groups).value();
    ListedFile file = {.id = ++files_, .placement = {.begin_snapshot = 1, .row_id_start = 100}};
    file.path = folder_ / absl::StrCat(file.id, ".parquet");
    std::ofstream(file.path, std::ios::binary) << encoded.bytes;
    for (const BatchPtr& rows : groups) file.rows += rows->num_rows();
    file.stats = encoded.stats;
    file.storage = lake::LocalStorage();
    return file;
  }

 private:
  const std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / ("headrace-read-" + RandomId());
  int64_t files_ = 0;
};

TEST_F(DataFileReading, LeavesOutExactlyTheRowsThatAreDeletedAtTheSnapshot) {
  const Columns columns = ColumnsOf("text VARCHAR, list INTEGER[]");
  for (int seed = 0; seed < 5; ++seed) {
    std::mt19937_64 random(seed);
    const BatchPtr rows = RandomRows(columns, 500, 20, random);
    ListedFile file = Store(columns, {rows->Slice(0, 130), rows->Slice(130, 1), rows->Slice(131)});
    std::map<int64_t, int64_t> deleted_at;
    for (int i = 0; i < 300; ++i) {
      const lake::InlinedDelete deletion = {static_cast<int64_t>(random() % 500),
                                            static_cast<int64_t>(2 + random() % 3)};
      file.deletes.inlined.push_back(deletion);
      int64_t& earliest = deleted_at.emplace(deletion.position, deletion.snapshot).first->second;
      earliest = std::min(earliest, deletion.snapshot);
    }
    ASSERT_OK_AND_ASSIGN(const lake::DeleteHistory history, lake::DeleteHistory::Read(file));
    ASSERT_EQ(history.size(), deleted_at.size());
    for (size_t i = 0; i < history.size(); ++i)
      EXPECT_EQ(history.snapshot(i), deleted_at.at(history.position(i)));

    const TextLines lines = LinesOf(*rows);
    for (int64_t snapshot = 1; snapshot <= 4; ++snapshot) {
      TextLines expected;
      for (int64_t row = 0; row < 500; ++row) {
        const bool deleted = deleted_at.contains(row) && deleted_at[row] <= snapshot;
        if (!deleted) expected.push_back(absl::StrCat(lines[row], " ", 100 + row));
      }
      const auto plan = PlanAt(snapshot, {columns[0], columns[1], lake::RowIdColumn()});
      EXPECT_EQ(LinesOf(lake::ReadFile(plan, file)), expected)
          << "seed " << seed << ", snapshot " << snapshot;
    }
  }
}

TEST_F(DataFileReading, HidesRowsThatLaterSnapshotsAdded) {
  const Columns columns = {ColumnsOf("n BIGINT")[0], lake::SnapshotColumn()};
  ListedFile file = Store(columns, {IntegerRows(columns, {{10, 20, 30, 40}, {1, 3, 2, 1}})});
  file.placement.partial_max = 3;
  EXPECT_EQ(LinesOf(lake::ReadFile(PlanAt(2, {columns[0]}), file)), (TextLines{"10", "30", "40"}));
}

TEST_F(DataFileReading, MatchesColumnsByIdAndFillsNewOnes) {
  const Columns before = ColumnsOf("dropped BIGINT, kept BIGINT");
  const ListedFile file = Store(before, {IntegerRows(before, {{1}, {2}})});
  const Columns now = {{.id = 3, .name = "dropped", .type = TypeId::kDate, .initial_default = "infinity"},
                       {.id = 2, .name = "renamed", .type = TypeId::kInt64},
                       {.id = 4, .name = "kept", .type = TypeId::kInt64}};
  EXPECT_EQ(LinesOf(lake::ReadFile(PlanAt(1, now), file)), TextLines{R"("infinity" 2 null)"});
}

TEST_F(DataFileReading, StatisticsSkipNoRowThatMatchesAFilter) {
  using enum ScanFilter::Op;
  uint64_t skipped = 0;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const char* type : {"BOOLEAN", "TINYINT", "UINTEGER", "UBIGINT", "FLOAT", "DOUBLE", "DECIMAL(9,2)",
                           "DECIMAL(38,2)", "DATE", "TIME", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS",
                           "TIMESTAMPTZ", "INTERVAL", "VARCHAR", "BLOB", "UUID"}) {
    const Columns columns = ColumnsOf(absl::StrCat("v ", type));
    const BatchPtr rows = RandomRows(columns, 24, 12, random);
    std::vector<BatchPtr> groups;
    for (int64_t row = 0; row < 24; row += 3) groups.push_back(rows->Slice(row, 3));
    const ListedFile file = Store(columns, groups);
    const TextLines lines = LinesOf(*rows);
    const lake::KeyPart part;
    ASSERT_OK_AND_ASSIGN(const lake::Keys keys, lake::Keys::Encode(*rows, {&part, 1}));
    for (uint32_t chosen = 0; chosen < 24; ++chosen) {
      if (rows->column(0)->IsNull(chosen)) continue;
      ScanFilter condition = {.column = "v", .op = static_cast<ScanFilter::Op>(chosen % 6)};
      AppendText(*rows->column(0), chosen, condition.value);
      SCOPED_TRACE(absl::StrCat(type, " ", chosen % 6, " ", condition.value));
      TextLines expected;
      for (uint32_t row = 0; row < 24; ++row) {
        const int order = keys[row].compare(keys[chosen]);
        const std::map<ScanFilter::Op, bool> matches = {{kEqual, order == 0},  {kNotEqual, order != 0},
                                                        {kLess, order < 0},    {kLessOrEqual, order <= 0},
                                                        {kGreater, order > 0}, {kGreaterOrEqual, order >= 0}};
        if (rows->column(0)->IsValid(row) && matches.at(condition.op)) expected.push_back(lines[row]);
      }
      const auto plan = PlanAt(1, columns);
      ASSERT_OK_AND_ASSIGN(plan->filter, lake::Filter::Make(condition, columns));
      plan->report = std::make_shared<ScanReport>();
      EXPECT_NE(plan->filter->Judge(file), expected.empty() ? lake::Verdict::kAll : lake::Verdict::kNone);
      EXPECT_EQ(LinesOf(lake::ReadFile(plan, file)), expected);
      skipped += plan->report->row_groups_skipped;
    }
  }
  EXPECT_GT(skipped, 500U);
}

TEST_F(DataFileReading, BringsFilesThatOverlapIntoTheOrderOfRowIds) {
  const Columns columns = {lake::RowIdColumn()};
  const auto plan = PlanAt(1, columns);
  for (int seed = 0; seed < 5; ++seed) {
    std::mt19937_64 random(seed);
    // Each hundred ids are spread over two files, of which only the first has them in order.
    std::vector<std::vector<int64_t>> ids(6);
    TextLines expected;
    for (int64_t id = 0; id < 300; ++id) {
      ids[id / 100 * 2 + random() % 2].push_back(id);
      expected.push_back(absl::StrCat(id));
    }
    std::vector<lake::RowIdRange> ranges;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i % 2 == 1) std::ranges::shuffle(ids[i], random);
      ListedFile file = Store(columns, {IntegerRows(columns, {ids[i]})});
      file.placement.row_id_start.reset();
      if (i % 2 == 0) file.layout = {ids[i].front(), ids[i].back()};
      ASSERT_OK(lake::ProbeLayout(file));
      ranges.push_back(lake::RowIdRange::Of(plan, file));
    }
    std::ranges::shuffle(ranges, random);
    EXPECT_EQ(LinesOf(lake::InRowIdOrder(*plan, std::move(ranges), lake::SortLimits::For(1 << 20, 1))),
              expected);
  }
}

TEST_F(DataFileReading, RefusesAFileThatDisagreesWithTheCatalogOrItsChecksums) {
  const Columns columns = ColumnsOf("n BIGINT");
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const ListedFile good = Store(columns, {RandomRows(columns, 100, 1'000'000, random)});
  const auto fails = [&](const ListedFile& file, const std::string& cause) {
    EXPECT_THAT(LinesOf(lake::ReadFile(PlanAt(1, columns), file)),
                testing::ElementsAre(testing::AllOf(
                    testing::StartsWith("DATA_LOSS: cannot read " + file.path), testing::HasSubstr(cause))));
  };
  ListedFile file = good;
  file.rows = 99;
  fails(file, "the catalog says 99");
  file = good;
  file.deletes.inlined = {{100, 1}};
  fails(file, "a row that it does not have");
  std::fstream(good.path, std::ios::binary | std::ios::in | std::ios::out).seekp(200) << "damage";
  fails(good, "checksum");
}

}  // namespace
}  // namespace headrace::test
