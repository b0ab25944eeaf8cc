// Our decoders of Parquet's pages give what Arrow's do.
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <sstream>

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <arrow/util/crc32.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <parquet/arrow/writer.h>

#include "pages/bytes.h"
#include "pages/crc32.h"
#include "pages/read_both_ways.h"
#include "pages/snappy.h"

namespace headrace::test {
namespace {

using parquet::Encoding;
using TablePtr = std::shared_ptr<arrow::Table>;

constexpr int kSampleRows = 3000;

// Stretches with no NULLs, some and only NULLs, and with values that repeat, rise, and take every bit.
template <typename Builder, typename Make>
std::shared_ptr<arrow::Array> RandomColumn(const std::shared_ptr<arrow::DataType>& type, uint64_t seed,
                                           bool has_nulls, Make make) {
  std::mt19937_64 random(seed);
  Builder builder(type, arrow::default_memory_pool());
  while (builder.length() < kSampleRows) {
    const uint64_t null_share = has_nulls ? random() % 4 : 0;
    const uint64_t shift = random() % 64;
    const uint64_t base = random() % 2 == 0 ? 0 : random();
    for (uint64_t left = 1 + random() % 400; left > 0 && builder.length() < kSampleRows; --left) {
      const bool is_null = random() % 3 < null_share;
      EXPECT_TRUE((is_null ? builder.AppendNull() : builder.Append(make(base + (random() >> shift)))).ok());
    }
  }
  return builder.Finish().ValueOrDie();
}

TablePtr SampleTable(uint64_t seed, bool with_nested) {
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  const auto add = [&]<typename Builder>(std::type_identity<Builder>, const std::string& name,
                                         const std::shared_ptr<arrow::DataType>& type, const auto& make) {
    const bool is_nullable = (seed + columns.size()) % 3 != 0;
    fields.push_back(arrow::field(name, type, is_nullable));
    columns.push_back(RandomColumn<Builder>(type, 100 * seed + columns.size(), is_nullable, make));
  };
  const auto add_number = [&]<typename Builder>(std::type_identity<Builder> builder, const std::string& name,
                                                const std::shared_ptr<arrow::DataType>& type) {
    add(builder, name, type, [](uint64_t bits) { return static_cast<Builder::value_type>(bits); });
  };
  add_number(std::type_identity<arrow::Int64Builder>(), "i64", arrow::int64());
  add_number(std::type_identity<arrow::UInt64Builder>(), "u64", arrow::uint64());
  add_number(std::type_identity<arrow::Int32Builder>(), "i32", arrow::int32());
  add_number(std::type_identity<arrow::UInt32Builder>(), "u32", arrow::uint32());
  add_number(std::type_identity<arrow::Int16Builder>(), "i16", arrow::int16());
  add_number(std::type_identity<arrow::UInt8Builder>(), "u8", arrow::uint8());
  add_number(std::type_identity<arrow::TimestampBuilder>(), "time",
             arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"));
  add_number(std::type_identity<arrow::FloatBuilder>(), "f32", arrow::float32());
  add_number(std::type_identity<arrow::DoubleBuilder>(), "f64", arrow::float64());
  add(std::type_identity<arrow::BooleanBuilder>(), "flag", arrow::boolean(),
      [](uint64_t bits) { return bits % 2 == 0; });
  add(std::type_identity<arrow::Decimal128Builder>(), "amount", arrow::decimal128(9, 2),
      [](uint64_t bits) { return arrow::Decimal128(static_cast<int64_t>(bits) % 1'000'000'000); });
  add(std::type_identity<arrow::StringBuilder>(), "text", arrow::utf8(), [](uint64_t bits) {
    return std::string(bits % 70, 'x') + (bits % 5 == 0 ? "" : std::to_string(bits));
  });
  if (with_nested) {
    const auto pair =
        arrow::StructArray::Make({columns[1], columns[11]}, {fields[1], fields[11]}).ValueOrDie();
    fields.insert(fields.begin() + 2, arrow::field("pair", pair->type()));
    columns.insert(columns.begin() + 2, pair);
  }
  return arrow::Table::Make(arrow::schema(fields), columns);
}

// Each seed has its own choice of encodings, codec, and kind and size of page.
std::string WriteSample(const arrow::Table& table, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto one_of = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  parquet::WriterProperties::Builder properties;
  properties.enable_page_checksum()->enable_store_decimal_as_integer()->write_batch_size(one_of({7, 1024}));
  properties.data_pagesize(one_of({100, 1 << 20}))->dictionary_pagesize_limit(one_of({500, 1 << 20}));
  properties.compression(
      one_of({arrow::Compression::SNAPPY, arrow::Compression::UNCOMPRESSED, arrow::Compression::ZSTD}));
  properties.data_page_version(
      one_of({parquet::ParquetDataPageVersion::V1, parquet::ParquetDataPageVersion::V2}));
  for (const auto& field : table.fields()) {
    const std::string& name = field->name();
    if (random() % 3 == 0 || name == "pair") continue;  // It starts with a dictionary.
    properties.disable_dictionary(name);
    if (name == "text") {
      properties.encoding(
          name, one_of({Encoding::PLAIN, Encoding::DELTA_LENGTH_BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY}));
    } else if (name == "flag") {
      properties.encoding(name, one_of({Encoding::PLAIN, Encoding::RLE}));
    } else if (arrow::is_floating(field->type()->id())) {
      properties.encoding(name, one_of({Encoding::PLAIN, Encoding::BYTE_STREAM_SPLIT}));
    } else {
      properties.encoding(
          name, one_of({Encoding::PLAIN, Encoding::DELTA_BINARY_PACKED, Encoding::BYTE_STREAM_SPLIT}));
    }
  }
  const auto out = arrow::io::BufferOutputStream::Create().ValueOrDie();
  EXPECT_TRUE(
      parquet::arrow::WriteTable(table, arrow::default_memory_pool(), out, 2500, properties.build()).ok());
  return out->Finish().ValueOrDie()->ToString();
}

TEST(Pages, EveryEncodingGivesWhatWasWrittenInBatchesOfAnySize) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const TablePtr table = SampleTable(seed, /*with_nested=*/seed % 2 == 0);
    const pages::ParquetFile file = OpenParquetBytes(WriteSample(*table, seed)).ValueOrDie();
    for (const int64_t batch_rows : {61, 1500}) {
      const TablePtr read = ReadByPages(file, batch_rows, seed % 4 < 2 ? 1000 : 1 << 20).ValueOrDie();
      EXPECT_TRUE(read->ValidateFull().ok() && read->Equals(*table)) << seed;
    }
  }
}

TEST(Pages, PickedRowsAreThoseOfTheWholeGroup) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const TablePtr table = SampleTable(seed, /*with_nested=*/false);
    const pages::ParquetFile file = OpenParquetBytes(WriteSample(*table, seed)).ValueOrDie();
    std::mt19937 random(seed);
    std::vector<uint32_t> rows;
    for (uint32_t row = random() % 3; row < 2500; row += 1 + random() % (seed % 2 == 0 ? 30 : 1500))
      rows.push_back(row);
    std::vector<int> leaves(table->num_columns());
    std::iota(leaves.begin(), leaves.end(), 0);
    const auto picked =
        pages::RowGroupReader::Open(file, 0, leaves).ValueOrDie()->Pick(rows, 1 << 20).ValueOrDie();
    ASSERT_TRUE(picked->ValidateFull().ok());
    const auto all = table->CombineChunksToBatch().ValueOrDie();
    for (int i = 0; i < std::ssize(rows); ++i)
      EXPECT_TRUE(picked->Slice(i, 1)->Equals(*all->Slice(rows[i], 1))) << seed;
  }
}

TEST(Pages, ABatchEndsEarlyRatherThanExpandADictionaryWithoutBound) {
  arrow::StringBuilder builder;
  for (int row = 0; row < 2000; ++row) ASSERT_TRUE(builder.Append(std::string(1000, 'x')).ok());
  const TablePtr table = arrow::Table::Make(arrow::schema({arrow::field("pair", arrow::utf8())}),
                                            {builder.Finish().ValueOrDie()});
  const pages::ParquetFile file = OpenParquetBytes(WriteSample(*table, 1)).ValueOrDie();
  const int leaves[] = {0};
  const auto group = pages::RowGroupReader::Open(file, 0, leaves).ValueOrDie();
  EXPECT_EQ(group->Next(2000, 10'500).ValueOrDie()->num_rows(), 10);
  EXPECT_EQ(group->Next(2000, 1).ValueOrDie()->num_rows(), 1);
  const uint32_t rows[] = {1, 2};
  EXPECT_EQ(pages::RowGroupReader::Open(file, 0, leaves).ValueOrDie()->Pick(rows, 1999).ValueOrDie(),
            nullptr);
}

TEST(Pages, FilesOfOtherWritersReadAsArrowReadsThem) {
  const char* const shared = std::getenv("HEADRACE_SHARED");
  const std::filesystem::path folder =
      std::filesystem::path(shared != nullptr ? shared : "") / "data/parquet";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no folder " << folder;
  int compared = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() != ".parquet") continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path()).rdbuf();
    const auto file = OpenParquetBytes(bytes.str());
    if (!file.ok()) continue;
    const arrow::Result<TablePtr> ours = ReadByPages(*file, 100);
    const arrow::Result<TablePtr> arrows = ReadByArrow(*file);
    ASSERT_EQ(ours.ok(), arrows.ok()) << entry.path() << ours.status() << arrows.status();
    if (!ours.ok()) continue;
    EXPECT_EQ((*ours)->num_rows(), (*arrows)->num_rows()) << entry.path();
    for (int i = 0; i < (*ours)->num_columns(); ++i)
      EXPECT_TRUE((*ours)->column(i)->Equals(*(*arrows)->column(i), arrow::EqualOptions().nans_equal(true)))
          << entry.path();
    ++compared;
  }
  EXPECT_GT(compared, 20);
}

// No writer at hand makes the obsolete BIT_PACKED, so a page is patched. Its levels take 8 bytes either way.
TEST(Pages, LevelsThatArePackedFromTheHighestBitAreRead) {
  arrow::Int64Builder numbers;
  for (int i = 0; i < 64; ++i) ASSERT_TRUE((i < 19 ? numbers.Append(i) : numbers.AppendNull()).ok());
  const TablePtr table =
      arrow::Table::Make(arrow::schema({arrow::field("n", arrow::int64())}), {numbers.Finish().ValueOrDie()});
  const auto out = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const auto properties = parquet::WriterProperties::Builder().disable_dictionary()->build();
  ASSERT_TRUE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), out, 64, properties).ok());
  std::string bytes = out->Finish().ValueOrDie()->ToString();

  const size_t encodings = bytes.find("\x15\x06\x15\x06");  // Of the two kinds of levels: RLE.
  const size_t levels = bytes.find(std::string("\x04\0\0\0\x26\x01\x5a\0", 8));
  ASSERT_LT(encodings, levels);
  ASSERT_NE(levels, std::string::npos);
  bytes[encodings + 1] = 2 * Encoding::BIT_PACKED;
  bytes.replace(levels, 8, "\xff\xff\xe0\0\0\0\0\0", 8);
  EXPECT_TRUE(ReadByPages(OpenParquetBytes(bytes).ValueOrDie(), 10).ValueOrDie()->Equals(*table));
}

TEST(Pages, AChangedByteFailsItsPagesChecksum) {
  std::string bytes = WriteSample(*SampleTable(1, false), 1);
  const auto metadata = OpenParquetBytes(bytes).ValueOrDie().reader->parquet_reader()->metadata();
  bytes[4 + metadata->RowGroup(0)->ColumnChunk(0)->total_compressed_size() - 1] ^= 1;
  EXPECT_THAT(ReadByPages(OpenParquetBytes(bytes).ValueOrDie(), 100).status().message(),
              testing::HasSubstr("checksum"));
}

TEST(Crc32, IsThatOfGzipAtEveryLength) {
  EXPECT_EQ(pages::Crc32("123456789"), 0xcbf43926);
  for (std::string bytes; bytes.size() < 600; bytes += static_cast<char>(pages::Crc32(bytes) >> 8))
    ASSERT_EQ(pages::Crc32(bytes), arrow::internal::crc32(0, bytes.data(), bytes.size())) << bytes.size();
}

std::string Unsnapped(std::string compressed, size_t size) {
  const size_t compressed_size = compressed.size();
  compressed.append(pages::kSlack, '\0');
  std::string out(size + pages::kSlack, '\0');
  pages::DecompressSnappy(std::string_view(compressed).substr(0, compressed_size),
                          std::span(out).first(size));
  return out.substr(0, size);
}

TEST(Snappy, UndoesWhatTheLibraryCompressed) {
  const auto codec = arrow::util::Codec::Create(arrow::Compression::SNAPPY).ValueOrDie();
  for (int round = 0; round < 200; ++round) {
    std::mt19937 random(round);
    // Literals and repeats of every length, at every small distance.
    std::string text = "a";
    for (size_t size = random() % (round % 20 == 0 ? 100'000 : 2000); text.size() < size;) {
      const size_t distance = 1 + random() % std::min<size_t>(text.size(), random() % 2 == 0 ? 20 : 60'000);
      const bool is_literal = random() % 2 == 0;
      for (size_t left = random() % (random() % 2 == 0 ? 20 : 400); left > 0; --left)
        text += is_literal ? static_cast<char>(random()) : text[text.size() - distance];
    }
    const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
    std::string compressed(codec->MaxCompressedLen(std::ssize(text), bytes), '\0');
    compressed.resize(codec
                          ->Compress(std::ssize(text), bytes, std::ssize(compressed),
                                     reinterpret_cast<uint8_t*>(compressed.data()))
                          .ValueOrDie());
    ASSERT_EQ(Unsnapped(compressed, text.size()), text) << round;
  }
}

TEST(Snappy, TakesFourByteDistancesAndRefusesWhatPointsOutside) {
  using std::string_literals::operator""s;
  EXPECT_EQ(Unsnapped("\x06\x04xy\x0b\x02\0\0\0\0z"s, 6), "xyxyxz");
  for (const std::string& bad :
       {"\x06\x04xy\x0e\x03\0"s, "\x06\x04xy\x0e\0\0"s, "\x06\x04xy\x12\x02\0"s, "\x06\x04xy"s, "\x06\x14xy"s,
        "\x06\xfc\xff\xff\xff\xffxy"s, "\x07\x04xy\x0e\x02\0"s})
    EXPECT_THROW(Unsnapped(bad, 6), parquet::ParquetException);
}

}  // namespace
}  // namespace headrace::test
