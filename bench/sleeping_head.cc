// bench_sleeping_head HOST:PORT BYTES MEMORY_BYTES: an ordered load whose first batch comes after all the
// others, so that the server must spill them. Prints the number of rows. bench/memory.py runs it.
#include <iostream>
#include <numeric>

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "headrace/client.h"
#include "headrace/columnar.h"
#include "wire/workload.h"

namespace headrace::bench {
namespace {

constexpr int kColumns = 8;
constexpr int64_t kBatchRows = 16'384;

// Fresh memory each time, as from a real source. The first column numbers the rows.
std::shared_ptr<arrow::RecordBatch> MakeBatch(const std::shared_ptr<arrow::Schema>& schema, int64_t index) {
  arrow::ArrayVector columns;
  for (int64_t column = 0; column < kColumns; ++column) {
    std::vector<int64_t> values(kBatchRows);
    std::iota(values.begin(), values.end(), index * kBatchRows);
    for (int64_t& value : values) value = column == 0 ? value : value * 7919 % (1000 << column);
    columns.push_back(
        std::make_shared<arrow::Int64Array>(kBatchRows, arrow::Buffer::FromVector(std::move(values))));
  }
  return arrow::RecordBatch::Make(schema, kBatchRows, columns);
}

uint64_t Load(const std::string& address, int64_t bytes, size_t memory_bytes) {
  arrow::FieldVector fields(kColumns);
  for (int column = 0; column < kColumns; ++column) {
    fields[column] = arrow::field("c" + std::to_string(column), arrow::int64());
  }
  const auto schema = arrow::schema(fields);
  LoadSpec spec{.table = "t", .order = Order::kParallel};
  Require(SetSchema(spec, *schema));
  const auto client = Unwrap(Client::Connect({.address = address, .memory_bytes = memory_bytes}));
  const auto stream = Unwrap(client->OpenStream(spec));
  const auto head = stream->NewProducer();
  Require(head->BeginBatch(0));

  constexpr int kProducers = 7;
  const int64_t batches = bytes / (kBatchRows * kColumns * 8);
  InParallel(kProducers, [&](int thread) {
    const auto producer = stream->NewProducer();
    for (int64_t index = 1 + thread; index < batches; index += kProducers) {
      Require(producer->BeginBatch(index));
      Require(Append(*producer, *MakeBatch(schema, index)));
    }
    Require(producer->EndBatch());
  });
  Require(Append(*head, *MakeBatch(schema, 0)));
  Require(head->EndBatch());
  return Unwrap(stream->Commit()).rows;
}

}  // namespace
}  // namespace headrace::bench

int main(int argc, char** argv) {
  headrace::bench::Require(argc == 4, "usage: bench_sleeping_head HOST:PORT BYTES MEMORY_BYTES");
  std::cout << headrace::bench::Load(argv[1], std::stoll(argv[2]), std::stoull(argv[3])) << '\n';
}
