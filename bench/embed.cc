// adbc_vs_direct: a large load through the server into a DuckDB file, against one ADBC ingest in the same
// process. docs/performance.md has the method.
#include <unistd.h>

#include <filesystem>

#include <arrow/record_batch.h>

#include "adbc/connection.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/server.h"
#include "wire/compare.h"

namespace headrace::bench {
namespace {

// Times `load`, which is given a new database file, and then checks what the table holds.
Sample IntoNewFile(const ArrowWork& work, const std::function<Sample(const AdbcOptions&)>& load) {
  const auto folder = std::filesystem::temp_directory_path() / ("headrace-bench-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  const AdbcOptions options = {.driver = "duckdb", .uri = folder / "bench.duckdb"};
  const Sample sample = load(options);
  {
    const auto database = Unwrap(adbc::Database::Open(options));
    const auto db = Unwrap(adbc::Connection::Open(*database->get()));
    const adbc::Rows counts = Unwrap(db->Query("SELECT count(*), count_if(id = rowid)::BIGINT FROM orders"));
    Require(counts[0] == adbc::Row(2, std::to_string(work.rows)),
            "the table lacks rows, or has them out of order");
  }
  std::filesystem::remove_all(folder);
  return sample;
}

Sample IngestDirectly(const ArrowWork& work, const AdbcOptions& options) {
  const auto database = Unwrap(adbc::Database::Open(options));
  const auto db = Unwrap(adbc::Connection::Open(*database->get()));
  return Measure([&] {
    Require(db->Run("BEGIN"));
    Require(db->Ingest({{ADBC_INGEST_OPTION_TARGET_TABLE, "orders"},
                        {ADBC_INGEST_OPTION_MODE, ADBC_INGEST_OPTION_MODE_CREATE}},
                       work.chunks));
    Require(db->Run("COMMIT"));
  });
}

Sample LoadThroughServer(const ArrowWork& work, const AdbcOptions& options) {
  const auto server = Unwrap(Server::Start(Unwrap(AdbcSink::Open(options)), {.listen = "127.0.0.1:0"}));
  const auto client = Unwrap(Client::Connect({.address = server->address()}));
  return Measure([&] {
    LoadSpec spec = {.table = "orders"};
    Require(SetSchema(spec, *work.schema));
    const auto stream = Unwrap(client->OpenStream(spec));
    const auto producer = stream->NewProducer();
    for (const auto& batch : work.chunks) Require(Append(*producer, *batch));
    Require(stream->Commit().status());
  });
}

void CompareWithDirect() {
  const ArrowWork large = ArrowWork::Generate(kLargeRows, 1, 25 * kLargeRows);
  // The same rows, since what DuckDB's compression costs depends on them.
  ArrowWork small = large;
  small.chunks.clear();
  for (const auto& batch : large.chunks) {
    for (int64_t row = 0; row < kLargeRows; row += kSmallRows)
      small.chunks.push_back(batch->Slice(row, kSmallRows));
  }
  const auto run = [](auto load, const ArrowWork& work) {
    return [load, &work] { return IntoNewFile(work, std::bind_front(load, std::cref(work))); };
  };
  Compare("adbc_vs_direct", large.bytes,
          {{"Headrace, 2,048 rows a batch", run(LoadThroughServer, small)},
           {"ADBC ingest, 2,048 rows a batch", run(IngestDirectly, small)},
           {"ADBC ingest, 122,880 rows a batch", run(IngestDirectly, large)}});
}

}  // namespace
}  // namespace headrace::bench

int main() { headrace::bench::CompareWithDirect(); }
