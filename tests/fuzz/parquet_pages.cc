// The pages of a flat Parquet column. An input is a byte that chooses the column's type and codec, and then
// its chunk.
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>

#include "fuzz/fuzz.h"
#include "pages/flat_column.h"
#include "pages/row_group_reader.h"

namespace headrace::test {
namespace {

constexpr int kPageSampleRows = 200;

struct PagesSample {
  std::shared_ptr<arrow::DataType> type;
  std::shared_ptr<parquet::FileMetaData> footer;
  std::string chunk;
};

PagesSample WritePagesSample(const std::shared_ptr<arrow::DataType>& type, parquet::Encoding::type encoding,
                             int variant) {
  const auto builder = arrow::MakeBuilder(type).ValueOrDie();
  for (int row = 0; row < kPageSampleRows; ++row) {
    const int number = row < 100 ? row * row % 37 : 1;
    const auto value =
        arrow::Scalar::Parse(type, std::to_string(type->id() == arrow::Type::BOOL ? number % 2 : number));
    Require((row % 7 == 0 && row < 150 ? builder->AppendNull() : builder->AppendScalar(**value)).ok(),
            "a sample is built");
  }
  parquet::WriterProperties::Builder properties;
  properties.write_batch_size(80)->data_pagesize(1);
  if (encoding != parquet::Encoding::RLE_DICTIONARY) properties.disable_dictionary()->encoding(encoding);
  if (variant == 1)
    properties.compression(arrow::Compression::SNAPPY)
        ->data_page_version(parquet::ParquetDataPageVersion::V2);
  const auto table =
      arrow::Table::Make(arrow::schema({arrow::field("c", type)}), {builder->Finish().ValueOrDie()});
  const auto out = arrow::io::BufferOutputStream::Create().ValueOrDie();
  Require(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), out, kPageSampleRows,
                                     properties.build())
              .ok(),
          "a sample is written");
  const auto file = out->Finish().ValueOrDie();
  const auto footer = parquet::ReadMetaData(std::make_shared<arrow::io::BufferReader>(file));
  return {type, footer,
          file->ToString().substr(4, footer->RowGroup(0)->ColumnChunk(0)->total_compressed_size())};
}

const std::vector<PagesSample>& PagesSamples() {
  static const std::vector<PagesSample> kSamples = [] {
    using enum parquet::Encoding::type;
    std::vector<PagesSample> samples;
    for (const int variant : {0, 1}) {
      for (const auto encoding : {PLAIN, RLE_DICTIONARY, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY})
        samples.push_back(WritePagesSample(arrow::binary(), encoding, variant));
      for (const auto encoding : {PLAIN, RLE_DICTIONARY, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT})
        samples.push_back(
            WritePagesSample(variant == 0 ? arrow::int64() : arrow::int16(), encoding, variant));
      samples.push_back(WritePagesSample(arrow::boolean(), variant == 0 ? PLAIN : RLE, variant));
    }
    return samples;
  }();
  return kSamples;
}

void RunParquetPages(std::string_view input) {
  if (input.empty()) return;
  const PagesSample& sample = PagesSamples()[static_cast<uint8_t>(input[0]) % PagesSamples().size()];
  std::string file = "PAR1" + std::string(input.substr(1));
  file.resize(std::max(file.size(), 4 + sample.chunk.size()));
  const auto bytes = std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(file)));
  arrow::CappedMemoryPool pool(arrow::default_memory_pool(), 16 << 20);
  const auto open = [&] {
    auto reader = std::make_unique<pages::PageReader>(bytes, *sample.footer->RowGroup(0)->ColumnChunk(0),
                                                      pages::ParquetFile::Properties(&pool, 64));
    return pages::FlatColumn::Make(*sample.footer->schema()->Column(0), sample.type, std::move(reader),
                                   &pool);
  };
  const bool is_sample = input.substr(1) == sample.chunk;
  try {
    const uint32_t rows[] = {0, 3, 90, kPageSampleRows - 1};
    int64_t room = 1000;
    const auto picked = open()->Pick(rows, room);
    Require(!picked || arrow::MakeArray(picked)->ValidateFull().ok(), "picked rows are a valid array");
    const auto column = open();
    for (int64_t left = kPageSampleRows; left > 0;) {
      const auto array = arrow::MakeArray(column->Read(std::min<int64_t>(left, 70), 50));
      Require(array->length() > 0 && array->ValidateFull().ok(), "rows are a valid array");
      left -= array->length();
    }
  } catch (const parquet::ParquetException&) {
    Require(!is_sample, "a sample is read");
  }
}

std::vector<std::string> ParquetPagesInputs() {
  std::vector<std::string> inputs;
  for (const PagesSample& sample : PagesSamples())
    inputs.push_back(static_cast<char>(inputs.size()) + sample.chunk);
  return inputs;
}

const RegisterFuzzTarget kParquetPages("parquet_pages", RunParquetPages, ParquetPagesInputs);

}  // namespace
}  // namespace headrace::test
