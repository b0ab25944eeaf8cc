// Fills a table, or upserts into it with waiting writers, and prints what it measured as JSON.
// bench/upsert.py runs it.
#include <endian.h>
#include <libpq-fe.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/array/array_binary.h>

#include "bench/upsert_loads.h"
#include "headrace/client.h"
#include "headrace/columnar.h"

namespace headrace::bench {
namespace {

using Clock = std::chrono::steady_clock;

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Require(result.ok(), result.status().message());
  return *std::move(result);
}

class Target {
 public:
  virtual ~Target() = default;
  virtual void Fill(int64_t rows) = 0;
  // Returns once readers see the rows, with the time that it took until they had committed.
  virtual Clock::duration Upsert(const std::vector<Rows>& tables) = 0;
};

class HeadraceTarget final : public Target {
 public:
  HeadraceTarget(const Workload& workload, const std::string& address)
      : workload_(workload), client_(Checked(Client::Connect({.address = address}))) {}

  void Fill(int64_t rows) override {
    LoadSpec spec = SpecFor({workload_.first_rows(0)});
    spec.visible_timeout = absl::Minutes(9);
    const auto stream = Checked(client_->OpenStream(spec));
    const auto producer = stream->NewProducer();
    for (int64_t first = 0; first < rows; first += kKeysPerLoad)
      Require(Append(*producer, *workload_.first_rows(first)).ok(), "cannot append");
    Require(Checked(stream->Commit()).visible, "the table's first rows did not become visible");
  }

  Clock::duration Upsert(const std::vector<Rows>& tables) override {
    if (spec_.table.empty()) spec_ = SpecFor(tables);
    std::vector<Chunk> chunks;
    for (const Rows& rows : tables) {
      chunks.push_back(Checked(EncodeChunks(*rows, SIZE_MAX))[0]);
      chunks.back().table = chunks.size() - 1;
    }
    LoadSpec spec = spec_;
    spec.visible_timeout = absl::ZeroDuration();
    const Clock::time_point start = Clock::now();
    const Receipt receipt =
        Checked(client_->Load(spec, chunks.size() == 1 ? chunks[0] : Chunk::Join(chunks)));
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
  LoadSpec SpecFor(const std::vector<Rows>& tables) const {
    LoadSpec all;
    for (size_t i = 0; i < tables.size(); ++i) {
      LoadSpec one = {.table = workload_.tables[i], .create_if_missing = false};
      Require(SetSchema(one, *tables[i]->schema()).ok(), "the schema is malformed");
      if (i == 0) all = one;
      if (i > 0) all.AddTable(one);
    }
    return all;
  }

  const Workload& workload_;
  const std::unique_ptr<Client> client_;
  LoadSpec spec_;
};

// Appends a value in PostgreSQL's binary form. All numbers here have 8 bytes.
void AppendValue(const arrow::ArrayData& column, int64_t row, std::string& out) {
  if (column.type->id() == arrow::Type::STRING) {
    const auto* const offsets = column.GetValues<int32_t>(1);
    out.append(column.GetValues<char>(2, offsets[row]), offsets[row + 1] - offsets[row]);
  } else {
    const uint64_t bits = htobe64(column.GetValues<uint64_t>(1)[row]);
    out.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  }
}

class PostgresTarget final : public Target {
 public:
  PostgresTarget(const Workload& workload, const std::string& uri)
      : workload_(workload),
        connection_(PQconnectdb((uri + "?sslmode=disable&gssencmode=disable").c_str()), PQfinish) {
    if (workload.tables.size() > 1) {
      Expect(PQprepare(connection_.get(), "", workload.sql.c_str(), 0, nullptr), PGRES_COMMAND_OK);
      return;
    }
    const std::vector<std::string> columns = workload.load(0, kKeysPerLoad)[0]->schema()->field_names();
    Run(absl::StrCat("CREATE TEMPORARY TABLE incoming ON COMMIT DELETE ROWS AS SELECT ",
                     absl::StrJoin(columns, ", "), " FROM ", workload.tables[0], " WITH NO DATA"));
  }

  void Fill(int64_t rows) override {
    for (int64_t first = 0; first < rows; first += kKeysPerLoad)
      Copy(workload_.tables[0], *workload_.first_rows(first));
  }

  Clock::duration Upsert(const std::vector<Rows>& tables) override {
    const Clock::time_point start = Clock::now();
    if (tables.size() > 1) {
      RunPrepared(tables);
    } else {
      Run("BEGIN");
      Copy("incoming", *tables[0]);
      Run(workload_.sql + "; COMMIT");
    }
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

  // One round trip, with the first row of each batch as parameters.
  void RunPrepared(const std::vector<Rows>& tables) const {
    std::vector<std::string> values;
    for (const Rows& rows : tables) {
      for (const auto& column : rows->column_data()) AppendValue(*column, 0, values.emplace_back());
    }
    std::vector<const char*> starts;
    std::vector<int> sizes;
    for (const std::string& value : values) {
      starts.push_back(value.data());
      sizes.push_back(static_cast<int>(value.size()));
    }
    const std::vector<int> binary(values.size(), 1);
    Expect(PQexecPrepared(connection_.get(), "", static_cast<int>(values.size()), starts.data(), sizes.data(),
                          binary.data(), 1),
           PGRES_COMMAND_OK);
  }

  void Copy(const std::string& table, const arrow::RecordBatch& rows) const {
    std::string data("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
    const auto add = [&](auto number) { data.append(reinterpret_cast<const char*>(&number), sizeof number); };
    std::string value;
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      add(htobe16(rows.num_columns()));
      for (const auto& column : rows.column_data()) {
        value.clear();
        AppendValue(*column, row, value);
        add(htobe32(value.size()));
        data += value;
      }
    }
    add(int16_t{-1});
    Run("COPY " + table + " FROM STDIN (FORMAT binary)", PGRES_COPY_IN);
    PQputCopyData(connection_.get(), data.data(), static_cast<int>(data.size()));
    PQputCopyEnd(connection_.get(), nullptr);
    Expect(PQgetResult(connection_.get()), PGRES_COMMAND_OK);
    PQclear(PQgetResult(connection_.get()));
  }

  const Workload& workload_;
  const std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

int Main(const std::vector<std::string>& arguments) {
  int64_t table_rows = 0;
  int writers = 0;
  int64_t first = 0;
  int64_t loads = 0;
  const Workload* const workload = arguments.size() == 6 ? FindWorkload(arguments[5]) : nullptr;
  Require(workload != nullptr && absl::SimpleAtoi(arguments[1], &table_rows) && table_rows >= kKeysPerLoad &&
              absl::SimpleAtoi(arguments[2], &writers) && writers > 0 &&
              absl::SimpleAtoi(arguments[3], &first) && absl::SimpleAtoi(arguments[4], &loads) &&
              (loads > 0 || workload->first_rows != nullptr),
          "usage: bench_upsert HOST:PORT|URI TABLE_ROWS WRITERS FIRST_LOAD LOADS whole|partial|transaction, "
          "where no "
          "loads means to fill");
  std::vector<std::unique_ptr<Target>> targets(writers);
  for (std::unique_ptr<Target>& target : targets) {
    if (arguments[0].starts_with("postgresql://")) {
      target = std::make_unique<PostgresTarget>(*workload, arguments[0]);
    } else {
      target = std::make_unique<HeadraceTarget>(*workload, arguments[0]);
    }
  }
  if (loads == 0) {
    targets[0]->Fill(table_rows);
    return 0;
  }
  // Making a few rows takes about as long as sending them, so that is done before the clock starts.
  std::vector<std::vector<Rows>> made;
  for (int64_t i = 0; workload->tables.size() > 1 && i < loads; ++i)
    made.push_back(workload->load(first + i, table_rows));

  std::vector<Clock::duration> times(loads);
  std::atomic<int64_t> next = 0;
  const Clock::time_point start = Clock::now();
  {
    std::vector<std::jthread> threads;
    threads.reserve(writers);
    for (const std::unique_ptr<Target>& target : targets) {
      threads.emplace_back([&] {
        for (int64_t i = next++; i < loads; i = next++)
          times[i] = target->Upsert(made.empty() ? workload->load(first + i, table_rows) : made[i]);
      });
    }
  }
  const auto seconds = [](Clock::duration time) { return std::chrono::duration<double>(time).count(); };
  const double elapsed = seconds(Clock::now() - start);
  const double rate = static_cast<double>(loads * workload->load(0, table_rows)[0]->num_rows()) / elapsed;
  std::ranges::sort(times);
  std::printf("{\"rate\": %.0f, \"p50_ms\": %.2f, \"p99_ms\": %.2f}\n", rate,
              1000 * seconds(times[loads / 2]), 1000 * seconds(times[loads * 99 / 100]));
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main(int count, char** words) { return headrace::bench::Main({words + 1, words + count}); }
