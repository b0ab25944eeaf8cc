// Headrace's own encoder, against Arrow's reader and the streams of Arrow's own tests.
#include "columnar/encoder.h"

#include <random>

#include <arrow/api.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/extension/json.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>

#include "headrace/columnar.h"
#include "support/expect.h"
#include "support/shared_data.h"

namespace headrace::test {
namespace {

struct SampleStream {
  std::string name;
  std::shared_ptr<arrow::Schema> schema;
  arrow::RecordBatchVector batches;
};

std::vector<SampleStream> SampleStreams() {
  std::vector<SampleStream> streams;
  for (const auto& entry : std::filesystem::directory_iterator(SharedFolder() / "data/arrow-ipc")) {
    if (entry.path().extension() != ".stream") continue;
    const auto reader =
        *arrow::ipc::RecordBatchStreamReader::Open(*arrow::io::ReadableFile::Open(entry.path()));
    streams.push_back({entry.path().filename(), reader->schema(), *reader->ToRecordBatches()});
  }
  return streams;
}

// The same for equal values, whichever dictionaries they come from. It descends by itself, since Arrow's
// GetScalar misreads the validity in a slice of a sparse union.
std::string Spelled(const arrow::Array& array, int64_t row) {
  const arrow::Type::type id = array.type_id();
  if (id == arrow::Type::EXTENSION)
    return Spelled(*static_cast<const arrow::ExtensionArray&>(array).storage(), row);
  if (arrow::is_union(id)) {
    const auto& choices = static_cast<const arrow::UnionArray&>(array);
    const bool is_dense = id == arrow::Type::DENSE_UNION;
    const int64_t place =
        is_dense ? static_cast<const arrow::DenseUnionArray&>(array).value_offset(row) : row;
    return std::to_string(choices.type_code(row)) + ":" +
           Spelled(*choices.field(choices.child_id(row)), place);
  }
  if (array.IsNull(row)) return "null";
  if (id == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
    return Spelled(*coded.dictionary(), coded.GetValueIndex(row));
  }
  std::string text = "[";
  if (id == arrow::Type::STRUCT) {
    for (const auto& field : static_cast<const arrow::StructArray&>(array).fields())
      text += Spelled(*field, row) + ",";
  } else if (arrow::is_list_like(id) || arrow::is_list_view(id)) {
    const auto elements = static_cast<const arrow::BaseListScalar&>(**array.GetScalar(row)).value;
    for (int64_t i = 0; i < elements->length(); ++i) text += Spelled(*elements, i) + ",";
  } else {
    text += (*array.GetScalar(row))->ToString();
  }
  return text + "]";
}

std::vector<std::string> SpelledRows(const arrow::RecordBatchVector& batches) {
  std::vector<std::string> rows;
  for (const auto& batch : batches) {
    const auto structs = *batch->ToStructArray();
    for (int64_t row = 0; row < batch->num_rows(); ++row) rows.push_back(Spelled(*structs, row));
  }
  return rows;
}

// Through ArrowEncoder, as a host without Arrow's library sends them. `rows` may be a slice.
arrow::RecordBatchVector RoundTrip(const arrow::Schema& schema, const arrow::Array& rows, size_t max_bytes) {
  ArrowSchema exported{};
  ArrowArray array{};
  EXPECT_TRUE(arrow::ExportSchema(schema, &exported).ok() && arrow::ExportArray(rows, &array).ok());
  const ArrowEncoder encoder = ArrowEncoder::Make(exported).value();
  exported.release(&exported);
  const ChunkDecoder decoder = ChunkDecoder::Make({.format = "arrow", .schema = encoder.schema()}).value();
  EXPECT_TRUE(decoder.schema()->Equals(schema, /*check_metadata=*/true)) << decoder.schema()->ToString(true);

  arrow::RecordBatchVector batches;
  const std::vector<Chunk> chunks = encoder.Encode(array, max_bytes).value();
  for (const Chunk& chunk : chunks) {
    EXPECT_LE(chunk.size(), max_bytes);
    batches.push_back(decoder.Decode(chunk).value());
  }
  return batches;
}

std::shared_ptr<arrow::Array> Int32sOf(const std::vector<int32_t>& values, int null_every = 0) {
  arrow::Int32Builder builder;
  for (const int32_t value : values) {
    const bool is_null = null_every > 0 && builder.length() % null_every == 1;
    EXPECT_TRUE((is_null ? builder.AppendNull() : builder.Append(value)).ok());
  }
  return *builder.Finish();
}

TEST(Encoder, SignaturesAreThoseOfTheFirstRelease) {
  SKIP_WITHOUT_SHARED_DATA();
  uint64_t sum = 0;
  for (const SampleStream& stream : SampleStreams())
    sum += encoder::Signature(columnar::EncoderFieldsOf(stream.schema->fields()));
  EXPECT_EQ(sum, 6302311591759557183U);
}

TEST(Encoder, EverySliceOfEveryTypeComesBackEqualFromTheCInterface) {
  SKIP_WITHOUT_SHARED_DATA();
  int slices = 0;
  for (const SampleStream& stream : SampleStreams()) {
    RoundTrip(*stream.schema, **arrow::MakeArrayOfNull(arrow::struct_(stream.schema->fields()), 0), SIZE_MAX);
    for (const auto& batch : stream.batches) {
      for (int64_t start = 0; start < std::min<int64_t>(batch->num_rows(), 12); ++start, ++slices) {
        SCOPED_TRACE(testing::Message() << stream.name << " from row " << start);
        const auto slice = batch->Slice(start, std::max<int64_t>(1, batch->num_rows() - 2 * start));
        // The offset is either in each column, or in the struct around them.
        for (const std::shared_ptr<arrow::Array>& rows : arrow::ArrayVector{
                 *slice->ToStructArray(), (*batch->ToStructArray())->Slice(start, slice->num_rows())}) {
          const arrow::RecordBatchVector received = RoundTrip(*stream.schema, *rows, SIZE_MAX);
          ASSERT_TRUE(received.size() == 1 && received[0]->Equals(*slice));
        }
      }
    }
  }
  EXPECT_GT(slices, 400);
}

TEST(Encoder, ScatteredValuesOfEveryTypeAreGatheredWhenAChunkIsCompacted) {
  SKIP_WITHOUT_SHARED_DATA();
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
  constexpr int kRows = 24;
  const auto up_to = [&](int64_t limit) {
    std::vector<int32_t> numbers(kRows);
    for (int32_t& number : numbers) number = static_cast<int32_t>(random() % limit);
    return numbers;
  };
  // No row uses its second value, which alone is too large for a chunk.
  arrow::StringBuilder words;
  ASSERT_TRUE(words.AppendValues({"used", std::string(1 << 20, 'x')}).ok());
  const auto padding = *arrow::DictionaryArray::FromArrays(Int32sOf(up_to(1)), *words.Finish());

  for (const SampleStream& stream : SampleStreams()) {
    for (const auto& batch : stream.batches) {
      if (batch->num_rows() < 5) continue;
      SCOPED_TRACE(stream.name);
      const auto values = (*batch->ToStructArray())->Slice(1);
      const auto coded = *arrow::DictionaryArray::FromArrays(Int32sOf(up_to(values->length()), 5), values);
      const auto lists = *arrow::ListViewArray::FromArrays(*Int32sOf(up_to(values->length() - 2)),
                                                           *Int32sOf(up_to(3)), *values);
      const auto rows = *arrow::StructArray::Make({padding, coded, lists}, {"padding", "coded", "lists"});
      const auto sent = *arrow::RecordBatch::FromStructArray(rows);
      ASSERT_EQ(SpelledRows(RoundTrip(*sent->schema(), *rows, 512 << 10)), SpelledRows({sent}));
    }
  }
}

TEST(Encoder, AMalformedSchemaOrArrayIsRefusedByItsColumnAndReleased) {
  const auto lists = *arrow::ListArray::FromArrays(*Int32sOf({0, 2, 3}), *Int32sOf({1, 2, 3}));
  const auto rows = *arrow::StructArray::Make(arrow::ArrayVector{lists}, std::vector<std::string>{"tags"});
  ArrowSchema schema{};
  ASSERT_TRUE(arrow::ExportType(*rows->type(), &schema).ok());
  ASSERT_OK_AND_ASSIGN(const ArrowEncoder encoder, ArrowEncoder::Make(schema));
  EXPECT_ERROR(ArrowEncoder::Make(*schema.children[0]), "must be a struct");
  for (const char* format :
       {"", "?", "i", "d:1", "d:1,1,7", "w:-1", "+w:", "+m", "+r", "+ud:1,2", "tsx:", "tsu"}) {
    schema.children[0]->format = format;
    EXPECT_ERROR(ArrowEncoder::Make(schema), R"(malformed: column "tags")") << format;
  }
  schema.release(&schema);

  const std::function<void(ArrowArray&)> faults[] = {
      [](ArrowArray& column) { column.length = 1; },
      [](ArrowArray& column) { column.offset = -1; },
      [](ArrowArray& column) { column.n_buffers = 3; },
      [](ArrowArray& column) { column.buffers[1] = nullptr; },
      [](ArrowArray& column) { column.null_count = 1; },
      [](ArrowArray& column) { column.children[0]->length = 2; }};
  for (const auto& fault : faults) {
    ArrowArray array{};
    ASSERT_TRUE(arrow::ExportArray(*rows, &array).ok());
    fault(*array.children[0]);
    EXPECT_ERROR(encoder.Encode(array, SIZE_MAX), R"(column "tags" is malformed)");
    EXPECT_EQ(rows->data().use_count(), 1);
    EXPECT_ERROR(encoder.Encode(array, SIZE_MAX), "has been released");
  }
}

TEST(TableCast, CastsExactlyByNameAndNamesTheValueThatDoesNotFit) {
  const auto table = arrow::schema({{"other", arrow::utf8()}, {"n", arrow::int8()}});
  const auto load = arrow::schema({{"N", arrow::int32()}, {"new", arrow::int32()}});
  EXPECT_ERROR(TableCast::Make(*load, *table), R"(the table has no column "new")");
  ASSERT_OK_AND_ASSIGN(const TableCast cast, TableCast::Make(*load, *table, /*ignore_new_columns=*/true));
  const auto batch = arrow::RecordBatch::Make(load, 3, {Int32sOf({1, 2, 300}), Int32sOf({0, 0, 0})});
  EXPECT_ERROR(cast.Apply(*batch, 10), R"(row 13, column "n")");
  ASSERT_OK_AND_ASSIGN(const auto fitted, cast.Apply(*batch->Slice(0, 2), 0));
  EXPECT_EQ(fitted->schema()->ToString(), "n: int8");
  EXPECT_EQ(SpelledRows({fitted}), (std::vector<std::string>{"[[1],]", "[[2],]"}));
}

TEST(TableCast, ListsWithoutElementsMayHaveJsonInTheirStructs) {
  const auto none =
      arrow::ExtensionType::WrapArray(arrow::extension::json(), *arrow::MakeEmptyArray(arrow::utf8()));
  const auto structs = *arrow::StructArray::Make(arrow::ArrayVector{none}, std::vector<std::string>{"doc"});
  const auto lists = *arrow::ListArray::FromArrays(*Int32sOf({0, 0, 0}, /*null_every=*/2), *structs);
  const auto batch = arrow::RecordBatch::Make(arrow::schema({{"v", lists->type()}}), 1, {lists->Slice(1)});
  ASSERT_OK_AND_ASSIGN(const TableCast cast, TableCast::Make(*batch->schema(), *batch->schema()));
  ASSERT_OK_AND_ASSIGN(const auto fitted, cast.Apply(*batch, 0));
  EXPECT_TRUE(fitted->Equals(*batch));
}

TEST(TableCast, TakesOnlyAsManyRowsAsAreSmallOnceTheyAreDecoded) {
  const auto runs = *arrow::RunEndEncodedArray::Make(2'000'000'000, Int32sOf({2'000'000'000}), Int32sOf({7}));
  const auto batch = arrow::RecordBatch::Make(arrow::schema({{"n", runs->type()}}), runs->length(), {runs});
  ASSERT_OK_AND_ASSIGN(const TableCast cast, TableCast::Make(*batch->schema(), *batch->schema()));
  ASSERT_OK_AND_ASSIGN(const auto first, cast.Apply(*batch, 0));
  EXPECT_EQ(first->column(0)->type(), arrow::int32());
  EXPECT_TRUE(first->num_rows() > 100'000 && first->num_rows() < 5'000'000);
}

}  // namespace
}  // namespace headrace::test
