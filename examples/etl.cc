// An ETL tool: N threads each extract, filter and send parts of a source as Arrow batches, and the table gets
// the rows in source order. It links the client and the Arrow codec, and no server.
//
//   headrace serve --lake lake &
//   example_etl 127.0.0.1:7420 4
#include <iostream>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <absl/strings/numbers.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "headrace/client.h"
#include "headrace/columnar.h"

namespace {

constexpr uint64_t kParts = 100;
constexpr int64_t kRowsPerPart = 10'000;

// Stands for reading one part of a source, and filtering it. Every tenth part has no rows left.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Extract(const std::shared_ptr<arrow::Schema>& schema,
                                                           int64_t part) {
  arrow::Int64Builder ids;
  arrow::StringBuilder names;
  for (int64_t id = part * kRowsPerPart; id < (part + 1) * kRowsPerPart && part % 10 != 0; ++id) {
    ARROW_RETURN_NOT_OK(ids.Append(id));
    ARROW_RETURN_NOT_OK(names.Append("customer " + std::to_string(id)));
  }
  arrow::ArrayVector columns(2);
  ARROW_RETURN_NOT_OK(ids.Finish(&columns[0]));
  ARROW_RETURN_NOT_OK(names.Finish(&columns[1]));
  return arrow::RecordBatch::Make(schema, columns[0]->length(), columns);
}

// Hands out the parts in order. Beginning the batch under the lock makes its index the watermark: no lower
// one can be begun afterwards. That is how the server learns that an empty part is not merely late.
class Parts {
 public:
  std::optional<uint64_t> BeginNext(headrace::Producer& producer) {
    const std::lock_guard lock(mutex_);
    if (next_ == kParts || !producer.BeginBatch(next_, /*watermark=*/next_).ok()) return std::nullopt;
    return next_++;
  }

 private:
  std::mutex mutex_;
  uint64_t next_ = 0;
};

// Any failure in here fails the stream, which stops the other threads and is reported by Commit.
void Produce(headrace::Stream& stream, const std::shared_ptr<arrow::Schema>& schema, Parts& parts) {
  const auto producer = stream.NewProducer();
  while (const auto part = parts.BeginNext(*producer)) {
    const auto batch = Extract(schema, static_cast<int64_t>(*part));
    if (!batch.ok()) return producer->Abort(absl::InternalError(batch.status().ToString()));
    if (!headrace::Append(*producer, **batch).ok()) return;
  }
  producer->EndBatch().IgnoreError();
}

absl::StatusOr<headrace::Receipt> Load(const std::string& address, int threads) {
  const auto client = headrace::Client::Connect({.address = address});
  if (!client.ok()) return client.status();

  const auto schema = arrow::schema({{"id", arrow::int64()}, {"name", arrow::utf8()}});
  // With a label of its own, the job can simply be run again after any failure.
  headrace::LoadSpec spec{.table = "customers", .order = headrace::Order::kParallel, .label = "customers-v1"};
  if (absl::Status status = headrace::SetSchema(spec, *schema); !status.ok()) return status;
  const auto stream = (*client)->OpenStream(spec);
  if (!stream.ok()) return stream.status();

  if (!(*stream)->duplicate()) {
    Parts parts;
    std::vector<std::jthread> producers(threads);
    for (std::jthread& thread : producers) thread = std::jthread([&] { Produce(**stream, schema, parts); });
  }
  return (*stream)->Commit();
}

}  // namespace

int main(int argc, char** argv) {
  int threads = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &threads) || threads < 1 || threads > 256) {
    std::cerr << "usage: example_etl HOST:PORT THREADS\n";
    return 2;
  }
  const auto receipt = Load(argv[1], threads);
  if (!receipt.ok()) {
    std::cerr << receipt.status().message() << '\n';
    return headrace::OutcomeOf(receipt) == headrace::Outcome::kUnknown ? 3 : 1;
  }
  std::cout << receipt->rows << (receipt->duplicate ? " rows were loaded before\n" : " rows loaded\n");
  return 0;
}
