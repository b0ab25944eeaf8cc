// What the lake's own Parquet encoder writes, as Arrow's independent reader sees it.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <gtest/gtest.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "columnar/conversion.h"
#include "lake/random_rows.h"
#include "support/expect.h"
#include "types/parse_values.h"

namespace headrace::test {
namespace {

using parquet::Encoding;

std::unique_ptr<parquet::arrow::FileReader> OpenEncoded(const EncodedFile& file) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties arrow_properties;
  arrow_properties.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  EXPECT_TRUE(
      builder
          .Open(std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(file.bytes)), properties)
          .ok());
  return builder.properties(arrow_properties)->Build().ValueOrDie();
}

// Expects the file to hold `rows`, in one row group.
void ExpectReadsBack(const EncodedFile& file, const arrow::RecordBatch& rows) {
  const auto reader = OpenEncoded(file);
  reader->set_batch_size(rows.num_rows());
  const lake::BatchPtr stored = reader->GetRecordBatchReader().ValueOrDie()->Next().ValueOrDie();
  ASSERT_EQ(stored->num_rows(), rows.num_rows());
  // Parquet has no seconds, and Arrow reads its intervals as bytes.
  ASSERT_OK_AND_ASSIGN(const Conversion conversion,
                       Conversion::Make(*stored->schema(), *rows.schema(), {.match_by_id = true}));
  arrow::ArrayVector columns;
  for (int i = 0; i < rows.num_columns(); ++i) {
    ASSERT_OK_AND_ASSIGN(columns.emplace_back(), conversion.Apply(*stored, i, 0, rows.num_rows(), 0));
  }
  EXPECT_EQ(LinesOf(*arrow::RecordBatch::Make(rows.schema(), rows.num_rows(), columns)), LinesOf(rows));
}

bool UsesEncoding(const EncodedFile& file, int column, Encoding::type encoding) {
  const auto reader = OpenEncoded(file);
  const auto group = reader->parquet_reader()->metadata()->RowGroup(0);
  return std::ranges::count(group->ColumnChunk(column)->encodings(), encoding) > 0;
}

// One column whose values are parsed from `texts`, in which null stands for NULL.
lake::BatchPtr ColumnOfTexts(const lake::Columns& columns, const std::vector<const char*>& texts) {
  const auto schema = lake::ArrowSchemaOf(columns, lake::FieldUse::kReading).value();
  arrow::StringBuilder builder;
  for (const char* text : texts)
    EXPECT_TRUE((text != nullptr ? builder.Append(text) : builder.AppendNull()).ok());
  const ArrayPtr values = ParseStrings(*builder.Finish().ValueOrDie(), schema->field(0)->type()).ValueOrDie();
  return arrow::RecordBatch::Make(schema, values->length(), {values});
}

TEST(ParquetEncoder, EveryTypeReadsBack) {
  const lake::Columns columns = ColumnsOf(
      "a BOOLEAN, b TINYINT, c SMALLINT, d INTEGER, e BIGINT NOT NULL, f UTINYINT, g USMALLINT, h UINTEGER, "
      "i UBIGINT, j FLOAT, k DOUBLE, l DECIMAL(9,2), m DECIMAL(18,2), n DECIMAL(38,2), o DATE, p TIME, "
      "q TIMESTAMP_S, r TIMESTAMP_MS, s TIMESTAMP, t TIMESTAMP_NS, u TIMESTAMPTZ, v INTERVAL, w VARCHAR, x "
      "BLOB, "
      "y JSON, z UUID, lists BIGINT[][], nested STRUCT(a VARCHAR[], b STRUCT(c DATE))[], pairs MAP(VARCHAR, "
      "INTEGER[])");
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const int64_t distinct = seed % 2 == 0 ? 6 : 1'000'000;
    const int64_t count = seed < 4 ? 1 : 1 + random() % 400;
    // A slice, so that no array starts at the start of its buffers.
    const lake::BatchPtr rows = RandomRows(columns, 5 + count, distinct, random)->Slice(5);
    const lake::FileOptions options = {
        .parquet_version = 1 + seed / 2 % 2,
        .compression = seed % 3 == 0 ? arrow::Compression::UNCOMPRESSED : arrow::Compression::ZSTD};
    ASSERT_OK_AND_ASSIGN(const EncodedFile file, EncodeFile(columns, {rows}, options));
    ExpectReadsBack(file, *rows);
  }
}

TEST(ParquetEncoder, UsesADictionaryForFewValuesAndDeltasForManyOverSeveralPages) {
  const lake::Columns columns = ColumnsOf("number BIGINT, text VARCHAR");
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const auto& [distinct, version] : {std::pair(300, 2), {1 << 30, 2}, {1 << 30, 1}}) {
    const lake::BatchPtr rows = RandomRows(columns, distinct == 300 ? 140'000 : 40'000, distinct, random);
    ASSERT_OK_AND_ASSIGN(const EncodedFile file, EncodeFile(columns, {rows}, {.parquet_version = version}));
    EXPECT_EQ(UsesEncoding(file, 1, Encoding::RLE_DICTIONARY), distinct == 300);
    EXPECT_EQ(UsesEncoding(file, 0, Encoding::DELTA_BINARY_PACKED), distinct > 300 && version == 2);
    EXPECT_EQ(UsesEncoding(file, 1, Encoding::DELTA_LENGTH_BYTE_ARRAY), distinct > 300 && version == 2);
    ExpectReadsBack(file, *rows);
  }
}

TEST(ParquetEncoder, PacksDeltasOfEveryWidth) {
  const lake::Columns columns = ColumnsOf("number BIGINT");
  const auto schema = lake::ArrowSchemaOf(columns, lake::FieldUse::kReading).value();
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int width = 0; width <= 64; ++width) {
    SCOPED_TRACE(width);
    std::vector<uint64_t> values = {random()};
    while (std::ssize(values) < 130 + width)
      values.push_back(values.back() + 1 + (width == 0 ? 0 : random() >> (64 - width)));
    const auto data = arrow::ArrayData::Make(arrow::int64(), std::ssize(values),
                                             {nullptr, arrow::Buffer::FromVector(values)}, 0);
    const lake::BatchPtr rows = arrow::RecordBatch::Make(schema, data->length, {data});
    ASSERT_OK_AND_ASSIGN(const EncodedFile file, EncodeFile(columns, {rows}));
    EXPECT_TRUE(UsesEncoding(file, 0, Encoding::DELTA_BINARY_PACKED));
    ExpectReadsBack(file, *rows);
  }
}

TEST(ParquetEncoder, BoundsEncloseEveryValue) {
  const auto bounds = [](const std::string& type, const std::vector<const char*>& texts) {
    const lake::Columns columns = ColumnsOf("v " + type);
    const lake::ColumnStats stats = EncodeFile(columns, {ColumnOfTexts(columns, texts)}).value().stats[0];
    EXPECT_EQ(stats.nulls, std::ranges::count(texts, nullptr));
    return stats.min.value_or("?") + " " + stats.max.value_or("?") + (stats.has_nan == true ? " nan" : "");
  };
  EXPECT_EQ(bounds("UBIGINT", {"18446744073709551615", nullptr, "1"}), "1 18446744073709551615");
  EXPECT_EQ(bounds("DECIMAL(38,2)", {"-0.5", "3"}), "-0.50 3.00");
  EXPECT_EQ(bounds("DOUBLE", {"nan", "-inf", "1.5"}), "-inf 1.5 nan");
  EXPECT_EQ(bounds("DATE", {"infinity", "0001-01-01 (BC)"}), "0001-01-01 (BC) infinity");
  EXPECT_EQ(bounds("BLOB", {"\\xFF", "a"}), "61 FF");
  EXPECT_EQ(bounds("BIGINT", {nullptr}), "? ?");
  // A long text is cut, and its upper bound is rounded up.
  const std::string long_text(300, 'a');
  EXPECT_EQ(bounds("VARCHAR", {long_text.c_str()}),
            std::string(256, 'a') + " " + std::string(255, 'a') + "b");
}

TEST(ParquetEncoder, NamesTheRowThatItCannotStore) {
  const auto encode = [](const std::string& type, const std::vector<const char*>& texts) {
    const lake::Columns columns = ColumnsOf("v " + type);
    return EncodeFile(columns, {ColumnOfTexts(columns, texts)});
  };
  EXPECT_ERROR(encode("BIGINT NOT NULL", {"1", "2", "3", "4", nullptr}),
               R"(row 5, column "v": NULL is not allowed)");
  EXPECT_ERROR(encode("INTERVAL", {"1 day", "-1 day"}), R"(row 2, column "v": "-1 day" does not fit)");
}

}  // namespace
}  // namespace headrace::test
