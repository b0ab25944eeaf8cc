// Keys, blocks, the merger and the external sort, against a plain comparison of the values.
#include "lake/sort/sorter.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numeric>
#include <random>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/decimal.h>
#include <gtest/gtest.h>

#include "lake/random_rows.h"
#include "lake/read/row_order.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

using lake::BatchPtr;
using lake::KeyPart;

constexpr char kSortedColumns[] =
    "a BOOLEAN, b TINYINT, c UBIGINT, d DOUBLE, e DECIMAL(38,2), f VARCHAR, g BIGINT, payload STRUCT(x "
    "VARCHAR[])";
constexpr int kSortableColumns = 7;

template <typename Array>
std::weak_ordering CompareAs(const arrow::Array& array, int64_t a, int64_t b) {
  return static_cast<const Array&>(array).GetView(a) <=> static_cast<const Array&>(array).GetView(b);
}

std::weak_ordering CompareValues(const arrow::Array& array, int64_t a, int64_t b) {
  switch (array.type_id()) {
    case arrow::Type::BOOL:
      return CompareAs<arrow::BooleanArray>(array, a, b);
    case arrow::Type::INT8:
      return CompareAs<arrow::Int8Array>(array, a, b);
    case arrow::Type::UINT64:
      return CompareAs<arrow::UInt64Array>(array, a, b);
    case arrow::Type::STRING:
      return CompareAs<arrow::StringArray>(array, a, b);
    case arrow::Type::DOUBLE: {
      const double x = static_cast<const arrow::DoubleArray&>(array).Value(a);
      const double y = static_cast<const arrow::DoubleArray&>(array).Value(b);
      return std::isnan(x) || std::isnan(y) ? std::isnan(x) <=> std::isnan(y) : (x > y) <=> (x < y);
    }
    case arrow::Type::DECIMAL128: {
      const arrow::Decimal128 x(static_cast<const arrow::Decimal128Array&>(array).Value(a));
      const arrow::Decimal128 y(static_cast<const arrow::Decimal128Array&>(array).Value(b));
      return (x > y) <=> (x < y);
    }
    default:
      return CompareAs<arrow::Int64Array>(array, a, b);
  }
}

std::weak_ordering CompareRows(const arrow::RecordBatch& rows, const std::vector<KeyPart>& key, int64_t a,
                               int64_t b) {
  for (const KeyPart& part : key) {
    const arrow::Array& column = *rows.columns()[part.column];
    std::weak_ordering order = std::weak_ordering::equivalent;
    if (column.IsNull(a) || column.IsNull(b)) {
      order =
          part.nulls_first ? column.IsValid(a) <=> column.IsValid(b) : column.IsNull(a) <=> column.IsNull(b);
    } else {
      order = part.descending ? CompareValues(column, b, a) : CompareValues(column, a, b);
    }
    if (std::is_neq(order)) return order;
  }
  return std::weak_ordering::equivalent;
}

std::vector<KeyPart> RandomKey(std::mt19937_64& random) {
  std::vector<KeyPart> key(1 + random() % 3);
  for (KeyPart& part : key)
    part = {static_cast<int>(random() % kSortableColumns), random() % 2 == 0, random() % 2 == 0};
  return key;
}

std::vector<BatchPtr> SlicesOf(const BatchPtr& rows, int64_t step) {
  std::vector<BatchPtr> slices;
  for (int64_t row = 0; row < rows->num_rows(); row += step) slices.push_back(rows->Slice(row, step));
  return slices;
}

// Gives copies of the rows, because the sorter counts a slice as all the memory of its parent.
lake::BatchSource InBatchesOf(int64_t step, const BatchPtr& rows) {
  std::vector<lake::BatchSource> sources;
  for (const BatchPtr& slice : SlicesOf(rows, step)) {
    std::vector<lake::Pick> picks(slice->num_rows());
    for (uint32_t row = 0; row < picks.size(); ++row) picks[row].row = row;
    sources.push_back(lake::SourceOf(lake::GatherRows({&slice, 1}, picks).value()));
  }
  return lake::Concatenated(std::move(sources));
}

TEST(SortKeys, CompareAsTheirRowsDo) {
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const BatchPtr rows = RandomRows(ColumnsOf(kSortedColumns), 43, 16, random)->Slice(3);
    const std::vector<KeyPart> key = RandomKey(random);
    ASSERT_OK_AND_ASSIGN(const lake::Keys keys, lake::Keys::Encode(*rows, key));
    for (uint32_t a = 0; a < keys.size(); ++a) {
      for (uint32_t b = 0; b < keys.size(); ++b) {
        ASSERT_TRUE((keys[a] <=> keys[b]) == CompareRows(*rows, key, a, b))
            << "seed " << seed << ": " << a << ", " << b;
      }
    }
  }
}

TEST(SortedBlock, KeepsTheOrderOfRowsWithEqualKeys) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const BatchPtr rows = RandomRows(ColumnsOf(kSortedColumns), 600, seed % 2 == 0 ? 9 : 1000, random);
    const std::vector<KeyPart> key = RandomKey(random);
    std::vector<int64_t> order(rows->num_rows());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order,
                             [&](int64_t a, int64_t b) { return std::is_lt(CompareRows(*rows, key, a, b)); });
    const std::vector<std::string> lines = LinesOf(*rows);
    std::vector<std::string> expected(order.size());
    std::ranges::transform(order, expected.begin(), [&](int64_t row) { return lines[row]; });
    ASSERT_OK_AND_ASSIGN(const auto block, lake::Block::Sort(SlicesOf(rows, 77), key));
    ASSERT_EQ(LinesOf(*block->rows), expected) << "seed " << seed;
  }
}

TEST(ExternalSort, GivesEveryRowOnceAndInOrderWithAnyMemory) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const bool spills = seed % 3 != 0;
    const lake::SortJob job = {.key = RandomKey(random),
                               .limits = {.threads = 1 + seed % 4,
                                          .held_bytes = spills ? 100'000 : 1 << 30,
                                          .cut_bytes = 30'000,
                                          .batch_bytes = 10'000},
                               .spill_folder = lake::TemporaryFolder};
    std::vector<lake::SortInput> inputs;
    std::vector<std::string> expected;
    for (int i = 0; i < 6; ++i) {
      BatchPtr rows =
          RandomRows(ColumnsOf(kSortedColumns), 300 + random() % 400, seed % 2 == 0 ? 9 : 1000, random);
      const bool sorted = i % 2 == 0;
      if (sorted) rows = lake::Block::Sort({&rows, 1}, job.key).value()->rows;
      std::ranges::move(LinesOf(*rows), std::back_inserter(expected));
      // The first claims to be large, so that it is merged as a run and not read into memory.
      inputs.push_back({InBatchesOf(50, rows), sorted, i == 0 ? 1 << 30 : 0});
    }
    ASSERT_OK_AND_ASSIGN(lake::SortedRows sorted, lake::SortRows(job, std::move(inputs)));
    EXPECT_EQ(sorted.spilled_bytes > 0, spills);

    std::vector<BatchPtr> cuts;
    ASSERT_OK(
        sorted.merger.Drain(200, 1 << 20, job.limits.threads, {},
                            [&](const lake::MergedParts& merged) -> absl::StatusOr<lake::Merger::InTurn> {
                              return [&, rows = lake::GatherRows(merged.batches, merged.picks).value()] {
                                cuts.push_back(rows);
                                return absl::OkStatus();
                              };
                            }));
    const BatchPtr all = arrow::ConcatenateRecordBatches(cuts).ValueOrDie();
    for (int64_t row = 1; row < all->num_rows(); ++row) {
      ASSERT_TRUE(std::is_lteq(CompareRows(*all, job.key, row - 1, row))) << row;
    }
    std::vector<std::string> found = LinesOf(*all);
    std::ranges::sort(found);
    std::ranges::sort(expected);
    EXPECT_EQ(found, expected);
  }
}

TEST(Merger, RefusesARunThatIsOutOfOrder) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const std::vector<KeyPart> key = {{0}};
  const BatchPtr rows = RandomRows(ColumnsOf("n BIGINT NOT NULL"), 20, 1000, random);
  // Within a batch, and from one batch to the next.
  for (const int64_t step : {20, 1}) {
    lake::Merger merger(key, {}, {InBatchesOf(step, rows)});
    EXPECT_ERROR(merger.Next(100, 1 << 20), "not in the order");
  }
}

TEST(ExternalSort, EndsWhenAnInputFailsOrItIsStopped) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const BatchPtr rows = RandomRows(ColumnsOf("n BIGINT"), 20, 1000, random);
  std::stop_source stop;
  const lake::SortJob job = {
      .key = {{0}}, .limits = lake::SortLimits::For(1 << 30, 3), .stop = stop.get_token()};
  const lake::BatchSource broken = [] { return absl::DataLossError("unreadable"); };
  EXPECT_ERROR(lake::SortRows(job, {{lake::SourceOf(rows)}, {broken}}), "unreadable");
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(lake::SortRows(job, {{lake::SourceOf(rows)}}).status()));
}

}  // namespace
}  // namespace headrace::test
