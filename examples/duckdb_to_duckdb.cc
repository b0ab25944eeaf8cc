// Two real engines: the result of a query in one DuckDB streams through Headrace into a table of another, in
// the query's order and in one transaction. Both halves run here, but they share only a socket.
//
//   example_duckdb_to_duckdb shop.duckdb "FROM orders WHERE status = 'paid'" archive.duckdb paid_orders
#include <arrow-adbc/adbc.h>

#include <iostream>
#include <stdexcept>

#include <absl/cleanup/cleanup.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "headrace/adbc.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/server.h"

namespace {

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

template <typename T>
T Check(arrow::Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return result.MoveValueUnsafe();
}

// Calls an ADBC function, which takes an error last.
template <typename Function, typename... Arguments>
void Adbc(Function function, Arguments... arguments) {
  AdbcError error{};
  const absl::Cleanup release = [&] {
    if (error.release != nullptr) error.release(&error);
  };
  if (function(arguments..., &error) == ADBC_STATUS_OK) return;
  throw std::runtime_error(error.message != nullptr ? error.message : "an ADBC call failed");
}

// The sending engine. It stops at the first error, and dropping the stream then aborts the load.
headrace::Receipt Send(arrow::RecordBatchReader& result, const std::string& address,
                       const std::string& table) {
  const auto client = Check(headrace::Client::Connect({.address = address}));
  headrace::LoadSpec spec{.table = table};
  Check(headrace::SetSchema(spec, *result.schema()));
  const auto stream = Check(client->OpenStream(spec));
  const auto producer = stream->NewProducer();
  while (const auto batch = Check(result.Next())) Check(headrace::Append(*producer, *batch));
  return Check(stream->Commit());
}

headrace::Receipt Copy(const char* source, const char* query, const char* target, const char* table) {
  const auto sink = Check(headrace::AdbcSink::Open({.driver = "duckdb", .uri = target}));
  const auto server = Check(headrace::Server::Start(sink, {.listen = "127.0.0.1:0"}));

  AdbcDatabase database{};
  Adbc(AdbcDatabaseNew, &database);
  const absl::Cleanup close_database = [&] { AdbcDatabaseRelease(&database, nullptr); };
  for (const auto& [name, value] : {std::pair("driver", "duckdb"),
                                    {"entrypoint", "duckdb_adbc_init"},
                                    {"path", source},
                                    {"access_mode", "read_only"},
                                    {"autoinstall_known_extensions", "false"},
                                    {"autoload_known_extensions", "false"}}) {
    Adbc(AdbcDatabaseSetOption, &database, name, value);
  }
  Adbc(AdbcDatabaseInit, &database);
  AdbcConnection connection{};
  Adbc(AdbcConnectionNew, &connection);
  const absl::Cleanup close_connection = [&] { AdbcConnectionRelease(&connection, nullptr); };
  Adbc(AdbcConnectionInit, &connection, &database);
  AdbcStatement statement{};
  Adbc(AdbcStatementNew, &connection, &statement);
  const absl::Cleanup close_statement = [&] { AdbcStatementRelease(&statement, nullptr); };
  Adbc(AdbcStatementSetSqlQuery, &statement, query);
  ArrowArrayStream result{};
  Adbc(AdbcStatementExecuteQuery, &statement, &result, nullptr);
  return Send(*Check(arrow::ImportRecordBatchReader(&result)), server->address(), table);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: example_duckdb_to_duckdb SOURCE.duckdb QUERY TARGET.duckdb TABLE\n";
    return 2;
  }
  try {
    std::cout << Copy(argv[1], argv[2], argv[3], argv[4]).rows << " rows copied\n";
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
