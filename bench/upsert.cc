// Fills a table, or upserts into it with waiting writers, and prints what it measured as JSON.
// bench/upsert.py runs it.
#include <endian.h>
#include <libpq-fe.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "headrace/client.h"
#include "headrace/columnar.h"

namespace headrace::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kKeysPerLoad = 10'000;

void Require(bool condition, std::string_view cause) {
  if (condition) return;
  std::fprintf(stderr, "bench_upsert: %s\n", std::string(cause).c_str());
  std::_Exit(1);
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Require(result.ok(), result.status().message());
  return *std::move(result);
}

// One to one, so that counting gives distinct keys in no sale.
uint64_t Scramble(uint64_t number) {
  number = (number ^ number >> 31) * 0x9e3779b97f4a7c15;
  number = (number ^ number >> 29) * 0xbf58476d1ce4e5b9;
  return number ^ number >> 32;
}

struct Sale {
  Sale(int64_t number, int64_t load) : id(static_cast<int64_t>(Scramble(number))) {
    const uint64_t hash = Scramble(id + load);
    customer = static_cast<int64_t>(hash % 1'000'000);
    amount = static_cast<double>(hash % 100'003) / 100;
    note = absl::StrCat("reference ", absl::Hex(hash >> 16, absl::kZeroPad12));
  }

  int64_t id;
  int64_t customer = 0;
  double amount = 0;
  std::string note;
};
using Sales = std::vector<Sale>;

// Half are among the table's first rows, one from each of as many equal parts of them, and half are new.
Sales SalesOfLoad(int64_t load, int64_t table_rows) {
  constexpr int64_t kHalf = kKeysPerLoad / 2;
  std::mt19937_64 random(load);
  Sales sales;
  sales.reserve(kKeysPerLoad);
  for (int64_t i = 0, part = table_rows / kHalf; i < kHalf; ++i) {
    sales.emplace_back(i * part + static_cast<int64_t>(random() % part), load + 1);
    sales.emplace_back(table_rows + load * kHalf + i, load + 1);
  }
  return sales;
}

Sales FirstSales(int64_t first) {
  Sales sales;
  sales.reserve(kKeysPerLoad);
  for (int64_t i = 0; i < kKeysPerLoad; ++i) sales.emplace_back(first + i, 0);
  return sales;
}

class Target {
 public:
  virtual ~Target() = default;
  virtual void Fill(int64_t rows) = 0;
  // Returns once readers see the rows, with the time that it took until they had committed.
  virtual Clock::duration Upsert(const Sales& sales) = 0;
};

class HeadraceTarget final : public Target {
 public:
  explicit HeadraceTarget(const std::string& address)
      : client_(Checked(Client::Connect({.address = address}))) {
    Require(SetSchema(spec_, *schema_).ok(), "the schema is malformed");
  }

  void Fill(int64_t rows) override {
    spec_.visible_timeout = absl::Minutes(9);
    const auto stream = Checked(client_->OpenStream(spec_));
    const auto producer = stream->NewProducer();
    for (int64_t first = 0; first < rows; first += kKeysPerLoad)
      Require(Append(*producer, *ToBatch(FirstSales(first))).ok(), "cannot append");
    Require(Checked(stream->Commit()).visible, "the table's first rows did not become visible");
  }

  Clock::duration Upsert(const Sales& sales) override {
    Chunk chunk = Checked(EncodeChunks(*ToBatch(sales), SIZE_MAX))[0];
    LoadSpec spec = spec_;
    spec.visible_timeout = absl::ZeroDuration();
    const Clock::time_point start = Clock::now();
    const Receipt receipt = Checked(client_->Load(spec, std::move(chunk)));
    const Clock::duration committed = Clock::now() - start;
    if (receipt.visible) return committed;
    // The answer to a repeated label waits until the first load is visible.
    spec.label = receipt.label;
    spec.visible_timeout = absl::Minutes(1);
    const std::optional<Receipt> again = Checked(client_->OpenStream(spec))->duplicate();
    Require(again && again->visible, "a load did not become visible");
    return committed;
  }

 private:
  std::shared_ptr<arrow::RecordBatch> ToBatch(const Sales& sales) const {
    arrow::Int64Builder ids;
    arrow::Int64Builder customers;
    arrow::DoubleBuilder amounts;
    arrow::StringBuilder notes;
    for (const Sale& sale : sales) {
      Require((ids.Append(sale.id) & customers.Append(sale.customer) & amounts.Append(sale.amount) &
               notes.Append(sale.note))
                  .ok(),
              "out of memory");
    }
    return arrow::RecordBatch::Make(
        schema_, std::ssize(sales),
        arrow::ArrayVector{*ids.Finish(), *customers.Finish(), *amounts.Finish(), *notes.Finish()});
  }

  const std::unique_ptr<Client> client_;
  const std::shared_ptr<arrow::Schema> schema_ = arrow::schema({{"id", arrow::int64()},
                                                                {"customer", arrow::int64()},
                                                                {"amount", arrow::float64()},
                                                                {"note", arrow::utf8()}});
  LoadSpec spec_ = {.table = "sales", .create_if_missing = false};
};

class PostgresTarget final : public Target {
 public:
  explicit PostgresTarget(const std::string& uri)
      : connection_(PQconnectdb((uri + "?sslmode=disable&gssencmode=disable").c_str()), PQfinish) {
    Run("CREATE TEMPORARY TABLE incoming (LIKE sales) ON COMMIT DELETE ROWS");
  }

  void Fill(int64_t rows) override {
    for (int64_t first = 0; first < rows; first += kKeysPerLoad) Copy("sales", FirstSales(first));
  }

  Clock::duration Upsert(const Sales& sales) override {
    const Clock::time_point start = Clock::now();
    Run("BEGIN");
    Copy("incoming", sales);
    // In the order of the index, which is quicker, and keeps writers from deadlocking.
    Run("INSERT INTO sales SELECT * FROM incoming ORDER BY id ON CONFLICT (id) DO UPDATE SET customer = "
        "excluded.customer, amount = excluded.amount, note = excluded.note; COMMIT");
    return Clock::now() - start;
  }

 private:
  void Expect(PGresult* result, ExecStatusType status) const {
    Require(PQresultStatus(result) == status, PQerrorMessage(connection_.get()));
    PQclear(result);
  }

  void Run(const std::string& sql, ExecStatusType status = PGRES_COMMAND_OK) const {
    Expect(PQexec(connection_.get(), sql.c_str()), status);
  }

  void Copy(const std::string& table, const Sales& sales) const {
    std::string data("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
    const auto add = [&](auto number) { data.append(reinterpret_cast<const char*>(&number), sizeof number); };
    for (const Sale& sale : sales) {
      add(htobe16(4));
      for (const int64_t bits : {sale.id, sale.customer, std::bit_cast<int64_t>(sale.amount)}) {
        add(htobe32(8));
        add(htobe64(bits));
      }
      add(htobe32(sale.note.size()));
      data += sale.note;
    }
    add(int16_t{-1});
    Run("COPY " + table + " FROM STDIN (FORMAT binary)", PGRES_COPY_IN);
    PQputCopyData(connection_.get(), data.data(), static_cast<int>(data.size()));
    PQputCopyEnd(connection_.get(), nullptr);
    Expect(PQgetResult(connection_.get()), PGRES_COMMAND_OK);
    PQclear(PQgetResult(connection_.get()));
  }

  const std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

int Main(const std::vector<std::string>& arguments) {
  int64_t table_rows = 0;
  int writers = 0;
  int64_t first = 0;
  int64_t loads = 0;
  Require(
      arguments.size() == 5 && absl::SimpleAtoi(arguments[1], &table_rows) && table_rows >= kKeysPerLoad &&
          absl::SimpleAtoi(arguments[2], &writers) && writers > 0 && absl::SimpleAtoi(arguments[3], &first) &&
          absl::SimpleAtoi(arguments[4], &loads),
      "usage: bench_upsert HOST:PORT|URI TABLE_ROWS WRITERS FIRST_LOAD LOADS, where no loads means to fill");
  std::vector<std::unique_ptr<Target>> targets(writers);
  for (std::unique_ptr<Target>& target : targets) {
    if (arguments[0].starts_with("postgresql://")) {
      target = std::make_unique<PostgresTarget>(arguments[0]);
    } else {
      target = std::make_unique<HeadraceTarget>(arguments[0]);
    }
  }
  if (loads == 0) {
    targets[0]->Fill(table_rows);
    return 0;
  }
  std::vector<Clock::duration> times(loads);
  std::atomic<int64_t> next = 0;
  const Clock::time_point start = Clock::now();
  {
    std::vector<std::jthread> threads;
    threads.reserve(writers);
    for (const std::unique_ptr<Target>& target : targets) {
      threads.emplace_back([&] {
        for (int64_t i = next++; i < loads; i = next++)
          times[i] = target->Upsert(SalesOfLoad(first + i, table_rows));
      });
    }
  }
  const auto seconds = [](Clock::duration time) { return std::chrono::duration<double>(time).count(); };
  const double rate = static_cast<double>(loads * kKeysPerLoad) / seconds(Clock::now() - start);
  std::ranges::sort(times);
  std::printf("{\"rate\": %.0f, \"p50_ms\": %.2f, \"p99_ms\": %.2f}\n", rate,
              1000 * seconds(times[loads / 2]), 1000 * seconds(times[loads * 99 / 100]));
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main(int count, char** words) { return headrace::bench::Main({words + 1, words + count}); }
