#include "workload.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <random>
#include <thread>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "columnar/arrow_status.h"

namespace headrace::bench {
namespace {

std::shared_ptr<arrow::RecordBatch> Orders(const std::shared_ptr<arrow::Schema>& schema, int64_t first,
                                           int64_t rows, std::mt19937_64& random) {
  constexpr const char* kStatuses[] = {"open", "paid", "shipped", "returned", "cancelled"};
  arrow::Int64Builder id;
  arrow::Int64Builder customer;
  arrow::Int32Builder quantity;
  arrow::DoubleBuilder price;
  arrow::TimestampBuilder placed(schema->field(4)->type(), arrow::default_memory_pool());
  arrow::StringBuilder status;
  arrow::StringBuilder note;
  std::string letters(128, ' ');
  for (char& letter : letters) letter = static_cast<char>('a' + random() % 26);
  arrow::Status appended;
  for (int64_t row = first; row < first + rows; ++row) {
    appended &= id.Append(row);
    appended &= customer.Append(static_cast<int64_t>(random() % 1'000'000));
    appended &= quantity.Append(static_cast<int32_t>(random() % 50));
    appended &= price.Append(static_cast<double>(random() % 100'000) / 100);
    appended &= placed.Append(1'700'000'000'000'000 + row * 1000);
    appended &= status.Append(kStatuses[random() % 5]);
    appended &= note.Append(std::string_view(letters).substr(random() % 64, 16 + random() % 27));
  }
  Require(FromArrow(appended));
  arrow::ArrayVector columns;
  for (auto* builder :
       std::vector<arrow::ArrayBuilder*>{&id, &customer, &quantity, &price, &placed, &status, &note}) {
    columns.push_back(Unwrap(FromArrow(builder->Finish())));
  }
  return arrow::RecordBatch::Make(schema, rows, std::move(columns));
}

template <typename T>
void Repeat(std::vector<T>& items, int passes) {
  const std::vector<T> once = items;
  for (int pass = 1; pass < passes; ++pass) items.insert(items.end(), once.begin(), once.end());
}

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

ArrowWork ArrowWork::Generate(int64_t rows_per_chunk, int passes, int64_t rows) {
  ArrowWork work;
  work.schema = arrow::schema({{"id", arrow::int64()},
                               {"customer", arrow::int64()},
                               {"quantity", arrow::int32()},
                               {"price", arrow::float64()},
                               {"placed", arrow::timestamp(arrow::TimeUnit::MICRO)},
                               {"status", arrow::utf8()},
                               {"note", arrow::utf8()}});
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int64_t first = 0; first < rows; first += rows_per_chunk) {
    work.chunks.push_back(Orders(work.schema, first, rows_per_chunk, random));
    work.bytes += passes * arrow::util::TotalBufferSize(*work.chunks.back());
  }
  work.rows = passes * rows;
  Repeat(work.chunks, passes);
  return work;
}

OpaqueWork OpaqueWork::Generate(size_t chunk_bytes, int passes) {
  std::string bytes(size_t{480} << 20, 0);
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  OpaqueWork work{.storage = std::make_shared<const std::string>(std::move(bytes))};
  for (size_t at = 0; at < work.storage->size(); at += chunk_bytes) {
    work.chunks.push_back(std::string_view(*work.storage).substr(at, chunk_bytes));
  }
  work.bytes = passes * work.storage->size();
  Repeat(work.chunks, passes);
  return work;
}

Sample Measure(const std::function<void()>& run) {
  const double cpu_before = CpuSeconds();
  const auto before = std::chrono::steady_clock::now();
  run();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - before;
  return {.seconds = elapsed.count(), .cpu_seconds = CpuSeconds() - cpu_before};
}

void InParallel(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

void Require(bool holds, const std::string& otherwise) {
  if (holds) return;
  std::fprintf(stderr, "bench: %s\n", otherwise.c_str());
  std::_Exit(1);
}

void Require(const absl::Status& status) {
  if (!status.ok()) Require(false, status.ToString());
}

}  // namespace headrace::bench
