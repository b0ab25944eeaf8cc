// Schemas and chunks from a client, through the Arrow decoder.
#include <cstring>

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>

#include "fuzz/fuzz.h"
#include "headrace/columnar.h"

namespace headrace::test {
namespace {

// An input is the length of a schema in four bytes, the schema, and a chunk. Returns whether it decodes.
bool DecodeInput(std::string_view input) {
  uint32_t schema_bytes = 0;
  if (input.size() < sizeof schema_bytes) return false;
  std::memcpy(&schema_bytes, input.data(), sizeof schema_bytes);
  input.remove_prefix(sizeof schema_bytes);
  if (schema_bytes > input.size()) return false;
  const auto decoder = ChunkDecoder::Make(
      {.format = std::string(kArrowFormat), .schema = std::string(input.substr(0, schema_bytes))});
  if (!decoder.ok()) return false;
  const auto batch = decoder->Decode(Chunk::FromString(3, std::string(input.substr(schema_bytes))));
  if (!batch.ok()) {
    Require(absl::IsInvalidArgument(batch.status()), "a bad chunk is refused");
    return false;
  }
  Require((*batch)->num_rows() == 3, "a batch has the rows that its chunk declares");
  const arrow::Status valid = (*batch)->ValidateFull();
  Require(valid.ok(), "what the decoder accepts, Arrow's own validation accepts: " + valid.ToString());
  return true;
}

std::string SampleChunk(const std::shared_ptr<arrow::DataType>& type, const char* json) {
  const auto values = arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
  const auto batch = arrow::RecordBatch::Make(arrow::schema({{"c", type}}), values->length(), {values});
  const std::string schema = EncodeSchema(*batch->schema()).value();
  const auto schema_bytes = static_cast<uint32_t>(schema.size());
  std::string input = std::string(reinterpret_cast<const char*>(&schema_bytes), sizeof schema_bytes) + schema;
  const std::vector<Chunk> chunks = EncodeChunks(*batch, 1 << 20).value();
  for (const std::string_view range : chunks.front().ranges) input += range;
  Require(DecodeInput(input), "the sample decodes");
  return input;
}

std::vector<std::string> SampleChunks() {
  using arrow::int32;
  using arrow::utf8;
  return {
      SampleChunk(arrow::int64(), "[1, null, 3]"),
      SampleChunk(arrow::boolean(), "[true, null, false]"),
      SampleChunk(utf8(), R"(["a", null, "é and more"])"),
      SampleChunk(arrow::large_binary(), R"(["a", "", "bc"])"),
      SampleChunk(arrow::utf8_view(), R"(["a", null, "longer than twelve bytes"])"),
      SampleChunk(arrow::decimal128(9, 2), R"(["1.50", null, "-3.25"])"),
      SampleChunk(arrow::list(utf8()), R"([["a"], null, ["b", "c"]])"),
      SampleChunk(arrow::list_view(int32()), "[[1], null, [2, 3]]"),
      SampleChunk(arrow::fixed_size_list(int32(), 2), "[[1, 2], null, [3, 4]]"),
      SampleChunk(arrow::map(utf8(), int32()), R"([[["a", 1]], null, []])"),
      SampleChunk(arrow::struct_({{"n", int32()}, {"s", utf8()}}), R"([[1, "a"], null, [2, null]])"),
      SampleChunk(arrow::dictionary(arrow::int8(), utf8()), R"(["a", null, "b"])"),
      SampleChunk(arrow::dense_union({arrow::field("n", int32()), arrow::field("s", utf8())}),
                  R"([[0, 1], [1, "a"], [0, 2]])"),
  };
}

void FuzzArrowChunks(std::string_view input) { DecodeInput(input); }

const RegisterFuzzTarget kArrowChunks("arrow_chunks", FuzzArrowChunks, SampleChunks, 20'000);

}  // namespace
}  // namespace headrace::test
