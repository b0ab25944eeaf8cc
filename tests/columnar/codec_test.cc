#include <cstring>
#include <optional>
#include <random>

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_dict.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/compression.h>

#include "columnar/encoder.h"
#include "columnar/validate.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/server.h"
#include "support/expect.h"
#include "support/shared_data.h"

namespace headrace::test {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

BatchPtr OneColumn(const std::shared_ptr<arrow::Array>& values, const std::string& name = "c") {
  return arrow::RecordBatch::Make(arrow::schema({{name, values->type()}}), values->length(), {values});
}

template <typename Builder>
BatchPtr Words(int rows) {
  Builder builder;
  for (int row = 0; row < rows; ++row) {
    EXPECT_TRUE(
        (row % 7 == 3 ? builder.AppendNull() : builder.Append("the word number " + std::to_string(row)))
            .ok());
  }
  return OneColumn(builder.Finish().ValueOrDie());
}

ChunkDecoder DecoderFor(const arrow::RecordBatch& batch) {
  LoadSpec spec;
  EXPECT_OK(SetSchema(spec, *batch.schema()));
  return *ChunkDecoder::Make(spec);
}

std::string BytesOf(const arrow::RecordBatch& batch) {
  const auto chunks = EncodeChunks(batch, SIZE_MAX);
  std::string bytes;
  for (std::string_view range : chunks->front().ranges) bytes += range;
  return bytes;
}

// Sends through a real client and server, and keeps what a sink decodes.
class Codec : public testing::Test {
 protected:
  absl::Status Send(const arrow::Schema& schema, const std::function<absl::Status(Producer&)>& append) {
    received.clear();
    const auto sink = MakeSink([&](const LoadSpec& spec, Batch& batch) -> absl::Status {
      HEADRACE_ASSIGN_OR_RETURN(const auto decoder, ChunkDecoder::Make(spec));
      for (const Chunk& chunk : batch.chunks) {
        HEADRACE_ASSIGN_OR_RETURN(received.emplace_back(), decoder.Decode(chunk));
      }
      return absl::OkStatus();
    });
    HEADRACE_ASSIGN_OR_RETURN(
        const auto server,
        Server::Start(sink, {.listen = "127.0.0.1:0", .max_message_bytes = max_message_bytes}));
    HEADRACE_ASSIGN_OR_RETURN(const auto client, Client::Connect({.address = server->address()}));
    LoadSpec spec{.table = "t"};
    HEADRACE_RETURN_IF_ERROR(SetSchema(spec, schema));
    HEADRACE_ASSIGN_OR_RETURN(const auto stream, client->OpenStream(spec));
    append(*stream->NewProducer()).IgnoreError();
    return stream->Commit().status();
  }

  absl::Status Send(const BatchPtr& batch) {
    return Send(*batch->schema(), [&](Producer& producer) { return Append(producer, *batch); });
  }

  size_t max_message_bytes = 1 << 20;
  std::vector<BatchPtr> received;
};

TEST_F(Codec, EveryStreamOfArrowsOwnTestsComesBackEqual) {
  SKIP_WITHOUT_SHARED_DATA();
  int streams = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SharedFolder() / "data/arrow-ipc")) {
    if (entry.path().extension() != ".stream") continue;
    SCOPED_TRACE(entry.path().filename());
    ++streams;
    const auto file = arrow::io::ReadableFile::Open(entry.path()).ValueOrDie();
    const auto reader = arrow::ipc::RecordBatchStreamReader::Open(file).ValueOrDie();
    std::vector<BatchPtr> sent = reader->ToRecordBatches().ValueOrDie();
    for (size_t i = 0, whole = sent.size(); i < whole; ++i) {
      if (sent[i]->num_rows() > 4) sent.push_back(sent[i]->Slice(3, sent[i]->num_rows() - 4));
    }
    ASSERT_OK(Send(*reader->schema(), [&](Producer& producer) {
      for (const BatchPtr& batch : sent) HEADRACE_RETURN_IF_ERROR(Append(producer, *batch));
      return absl::OkStatus();
    }));
    EXPECT_TRUE((*DecodeSchema(*EncodeSchema(*reader->schema())))->Equals(*reader->schema(), true));
    std::erase_if(sent, [](const BatchPtr& batch) { return batch->num_rows() == 0; });
    ASSERT_EQ(received.size(), sent.size());
    for (size_t i = 0; i < sent.size(); ++i)
      EXPECT_TRUE(received[i]->Equals(*sent[i], /*check_metadata=*/true));
  }
  EXPECT_GE(streams, 30);
}

TEST_F(Codec, ABatchLargerThanAMessageIsSplit) {
  max_message_bytes = 8 << 10;
  // Slices of the last two would each carry all the text.
  for (const BatchPtr& batch : {Words<arrow::StringBuilder>(5000), Words<arrow::StringViewBuilder>(5000),
                                Words<arrow::StringDictionary32Builder>(5000)}) {
    SCOPED_TRACE(batch->schema()->ToString());
    ASSERT_OK(Send(batch));
    EXPECT_GT(received.size(), 10);
    EXPECT_LT(received.size(), 100);
    int64_t row = 0;
    const auto text = [](const arrow::Array& values, int64_t at) -> std::string {
      if (values.IsNull(at)) return "null";
      const auto scalar = values.GetScalar(at).ValueOrDie();
      if (values.type_id() != arrow::Type::DICTIONARY) return scalar->ToString();
      return static_cast<const arrow::DictionaryScalar&>(*scalar).GetEncodedValue().ValueOrDie()->ToString();
    };
    for (const BatchPtr& part : received) {
      for (int64_t at = 0; at < part->num_rows(); ++at) {
        ASSERT_EQ(text(*part->column(0), at), text(*batch->column(0), row++));
      }
    }
    EXPECT_EQ(row, 5000);
  }
}

TEST_F(Codec, ARowLargerThanAMessageFailsTheLoadAndNamesTheLimit) {
  arrow::StringBuilder builder;
  ASSERT_TRUE(builder.AppendValues({"small", std::string(2 << 20, 'x')}).ok());
  EXPECT_ERROR(Send(OneColumn(builder.Finish().ValueOrDie())),
               "a single row of 2 MiB is larger than the limit of");
  EXPECT_TRUE(received.empty());
}

TEST_F(Codec, TakesAndReleasesAnArrayOfTheCDataInterface) {
  const BatchPtr batch = Words<arrow::StringBuilder>(10);
  ArrowArray array{};
  ASSERT_TRUE(arrow::ExportRecordBatch(*batch, &array).ok());
  ASSERT_OK(
      Send(*batch->schema(), [&](Producer& producer) { return Append(producer, &array, batch->schema()); }));
  EXPECT_EQ(array.release, nullptr);
  EXPECT_TRUE(received.at(0)->Equals(*batch));
}

TEST_F(Codec, ABatchOfOtherColumnsThanTheStreamsIsRefused) {
  arrow::DoubleBuilder builder;
  ASSERT_TRUE(builder.Append(1.5).ok());
  const BatchPtr doubles = OneColumn(builder.Finish().ValueOrDie());
  for (const auto& schema :
       {arrow::schema({{"c", arrow::int64()}}), arrow::schema({{"d", arrow::float64()}})}) {
    EXPECT_ERROR(Send(*schema, [&](Producer& producer) { return Append(producer, *doubles); }),
                 "not those that the stream was opened with");
  }
  const auto mislabelled =
      arrow::RecordBatch::Make(arrow::schema({{"c", arrow::int64()}}), 1, doubles->columns());
  EXPECT_ERROR(Send(mislabelled), "holds double, but its schema says int64");
}

TEST_F(Codec, OffsetsOutOfRangeFailTheLoadAndNameTheColumn) {
  const BatchPtr batch = Words<arrow::StringBuilder>(3);
  std::string bytes = BytesOf(*batch);
  const int32_t offsets[] = {0, 17, 34};
  const size_t at = bytes.find(std::string_view(reinterpret_cast<const char*>(offsets), sizeof offsets));
  ASSERT_NE(at, std::string::npos);
  bytes[at + 7] = 0x7f;
  EXPECT_ERROR(Send(*batch->schema(),
                    [&](Producer& producer) { return producer.Append(Chunk::FromString(3, bytes)); }),
               "column \"c\" is malformed");
}

TEST(ChunkEncoding, CopiesNoColumnDataInEitherDirection) {
  const BatchPtr batch = Words<arrow::StringBuilder>(1000);
  const auto text = [](const BatchPtr& of) { return of->column_data(0)->buffers[2]->data_as<char>(); };
  ASSERT_OK_AND_ASSIGN(const auto chunks, EncodeChunks(*batch, SIZE_MAX));
  EXPECT_EQ(std::ranges::count(chunks.at(0).ranges, text(batch), &std::string_view::data), 1);

  const Chunk joined = Chunk::FromString(1000, BytesOf(*batch));
  ASSERT_OK_AND_ASSIGN(const BatchPtr decoded, DecoderFor(*batch).Decode(joined));
  EXPECT_EQ(text(decoded), joined.ranges[0].data() + joined.ranges[0].find("the word number 0"));
}

TEST(ChunkDecoding, ReadsTheEncodersRangesWhereTheyLie) {
  const BatchPtr batch = Words<arrow::StringBuilder>(1000);
  Chunk chunk = EncodeChunks(*batch, SIZE_MAX)->front();
  ASSERT_OK_AND_ASSIGN(const BatchPtr in_place, DecoderFor(*batch).Decode(chunk));
  EXPECT_TRUE(in_place->Equals(*batch));
  EXPECT_EQ(in_place->column_data(0)->buffers[2]->data(), batch->column_data(0)->buffers[2]->data());

  const std::string_view first_buffer = chunk.ranges[1];
  chunk.ranges[1] = first_buffer.substr(3);
  chunk.ranges.insert(chunk.ranges.begin() + 1, first_buffer.substr(0, 3));
  ASSERT_OK_AND_ASSIGN(const BatchPtr cut_elsewhere, DecoderFor(*batch).Decode(chunk));
  EXPECT_TRUE(cut_elsewhere->Equals(*batch));
}

TEST(ChunkEncoding, TinyBatchesAreOneRangeThatArrowReadsBack) {
  for (const int rows : {1, 8, 9, 40}) {
    arrow::BooleanBuilder flags;
    arrow::Int16Builder numbers;
    for (int row = 0; row < rows; ++row) {
      ASSERT_TRUE(flags.Append(row % 3 == 0).ok());
      ASSERT_TRUE((row % 4 == 1 ? numbers.AppendNull() : numbers.Append(static_cast<int16_t>(row))).ok());
    }
    const BatchPtr batch = arrow::RecordBatch::Make(
        arrow::schema({{"a", arrow::boolean()}, {"b", arrow::utf8()}, {"c", arrow::int16()}}), rows,
        {*flags.Finish(), Words<arrow::StringBuilder>(rows)->column(0), *numbers.Finish()});
    ASSERT_OK_AND_ASSIGN(const auto chunks, EncodeChunks(*batch, SIZE_MAX));
    ASSERT_EQ(chunks.at(0).ranges.size(), 1);
    ASSERT_OK_AND_ASSIGN(const BatchPtr decoded, DecoderFor(*batch).Decode(chunks[0]));
    EXPECT_TRUE(decoded->Equals(*batch)) << decoded->ToString();
  }
}

TEST(ChunkEncoding, EverySliceOfFlatColumnsReadsBackFromABatchOrTheCInterface) {
  constexpr int kRows = 100;
  arrow::BooleanBuilder flags;
  arrow::Int16Builder numbers;
  for (int row = 0; row < kRows; ++row) {
    ASSERT_TRUE(flags.Append(row % 3 == 0).ok());
    ASSERT_TRUE((row % 4 == 1 ? numbers.AppendNull() : numbers.Append(static_cast<int16_t>(row))).ok());
  }
  const BatchPtr all =
      arrow::RecordBatch::Make(arrow::schema({{"a", arrow::boolean()},
                                              {"b", arrow::utf8()},
                                              {"c", arrow::int16()},
                                              {"d", arrow::large_binary()}}),
                               kRows,
                               {*flags.Finish(), Words<arrow::StringBuilder>(kRows)->column(0),
                                *numbers.Finish(), Words<arrow::LargeBinaryBuilder>(kRows)->column(0)});
  const ChunkDecoder decoder = DecoderFor(*all);
  for (int offset = 0; offset <= 17; ++offset) {
    for (const int rows : {1, 9, 64, 65, 80}) {
      SCOPED_TRACE(testing::Message() << rows << " rows from " << offset);
      const BatchPtr batch = all->Slice(offset, rows);
      ASSERT_OK_AND_ASSIGN(std::vector<Chunk> chunks, EncodeChunks(*batch, SIZE_MAX));
      ArrowArray array{};
      ASSERT_TRUE(arrow::ExportRecordBatch(*batch, &array).ok());
      ASSERT_OK_AND_ASSIGN(const auto from_array, columnar::EncodeArray(*batch->schema(), array, SIZE_MAX));
      chunks.push_back(from_array.at(0));
      for (const Chunk& chunk : chunks) {
        ASSERT_OK_AND_ASSIGN(const BatchPtr decoded, decoder.Decode(chunk));
        EXPECT_TRUE(decoded->Equals(*batch)) << decoded->ToString();
      }
    }
  }
}

TEST(ChunkDecoding, RefusesACompressedBodyWithoutInflatingIt) {
  const BatchPtr batch = Words<arrow::StringBuilder>(1000);
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.codec = arrow::util::Codec::Create(arrow::Compression::ZSTD).ValueOrDie();
  const std::string bytes = BytesOf(*batch).substr(0, 8) +
                            arrow::ipc::SerializeRecordBatch(*batch, options).ValueOrDie()->ToString();
  EXPECT_ERROR(DecoderFor(*batch).Decode(Chunk::FromString(1000, bytes)), "compressed");
}

TEST(ChunkDecoding, RefusesOtherFormatsSchemasAndRowCounts) {
  EXPECT_ERROR(ChunkDecoder::Make({.format = "csv"}), "not \"csv\"");
  EXPECT_ERROR(ChunkDecoder::Make({.format = "arrow", .schema = "nonsense"}), "schema is malformed");
  const BatchPtr batch = Words<arrow::StringBuilder>(3);
  EXPECT_ERROR(DecoderFor(*batch).Decode(Chunk::FromString(4, BytesOf(*batch))),
               "has 3 rows but was sent as 4");
}

TEST(ChunkDecoding, WhateverSurvivesDamageIsFullyValid) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  arrow::Int16Builder numbers;
  ASSERT_TRUE(numbers.AppendEmptyValues(19).ok() && numbers.AppendNull().ok());
  for (const BatchPtr& batch : {OneColumn(numbers.Finish().ValueOrDie()), Words<arrow::StringBuilder>(20),
                                Words<arrow::LargeBinaryBuilder>(20), Words<arrow::StringViewBuilder>(20),
                                Words<arrow::StringDictionary32Builder>(20)}) {
    const ChunkDecoder decoder = DecoderFor(*batch);
    const std::string whole = BytesOf(*batch);
    int refused = 0;
    for (int trial = 0; trial < 5000; ++trial) {
      std::string bytes = whole.substr(0, trial % 10 == 0 ? 1 + random() % whole.size() : whole.size());
      bytes[random() % bytes.size()] = static_cast<char>(random());
      const auto decoded = decoder.Decode(Chunk::FromString(20, bytes));
      refused += decoded.ok() ? 0 : 1;
      ASSERT_TRUE(decoded.ok() ? (*decoded)->ValidateFull().ok() : absl::IsInvalidArgument(decoded.status()));
    }
    EXPECT_GT(refused, 1000);
  }
}

TEST(Validation, AcceptsTextBeyondAsciiUnlessACharacterIsSplitBetweenRows) {
  const auto validate = [](const std::vector<std::string>& values) {
    arrow::StringBuilder builder;
    EXPECT_TRUE(builder.AppendValues(values).ok());
    return columnar::ValidateBatch(*OneColumn(builder.Finish().ValueOrDie()));
  };
  EXPECT_OK(validate({"na\xc3\xafve", ""}));
  EXPECT_ERROR(validate({"na\xc3", "\xafve"}), "UTF8");
}

}  // namespace
}  // namespace headrace::test
