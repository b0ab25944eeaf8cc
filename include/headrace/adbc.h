// DuckDB, PostgreSQL and SQLite through their ADBC drivers: a sink that loads into them, and queries that
// read from them. See docs/databases.md.
#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/sink.h"

struct AdbcDatabase;

namespace headrace {
namespace adbc {
class Store;
}  // namespace adbc

struct AdbcOptions {
  // "duckdb", "postgresql" or "sqlite"; or the path of a driver's shared library or manifest.
  std::string driver = {};
  // The file of a DuckDB or SQLite database, which is created if it is missing; or a PostgreSQL URI.
  std::string uri = {};
  // Further options for the driver's database, such as DuckDB's memory_limit.
  std::map<std::string, std::string> database_options = {};
  // Loads that may be open at once, each on a connection of its own. SQLite allows only one.
  int max_open_loads = 16;
  // How long a statement waits for a lock that another transaction holds.
  absl::Duration busy_timeout = absl::Seconds(60);
  // How long a label is remembered at least, unless its load has `keep_label`. A retry after that may load
  // its rows again.
  absl::Duration label_retention = absl::Hours(7 * 24);
};

// Takes loads in kArrowFormat. Each is one transaction, which also stores its label and position, and small
// loads share one. It has no prepared loads. Thread-safe; calls block on the database.
class AdbcSink final : public Sink {
 public:
  // Connects, and creates the tables headrace_sink_label and headrace_sink_position if they are missing.
  static absl::StatusOr<std::shared_ptr<AdbcSink>> Open(const AdbcOptions& options);

  // For the host's own connections, through the driver manager: a DuckDB file can be open only once. The sink
  // owns it, so release them first.
  AdbcDatabase* database() const;

  // For each label, a table of `schema` that has committed it, or an empty string. It fits
  // HttpOptions::find_labels.
  absl::StatusOr<std::vector<std::string>> TablesOfLabels(const std::string& schema,
                                                          const std::vector<std::string>& labels) const;

  Capabilities capabilities() const override;
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;
  absl::StatusOr<TableSchema> Describe(const std::string& table) override;
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override;
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override;

 private:
  explicit AdbcSink(std::shared_ptr<adbc::Store> store);
  std::shared_ptr<adbc::Store> store_;
};

struct QueryOptions {
  // A postgresql:// URI, sqlite:PATH or duckdb:PATH, or just the path of either file. A file must exist.
  std::string from = {};
  // One SELECT, in the database's own SQL. It runs in a transaction that cannot write.
  std::string query = {};
  // Cancels the query, if its driver can.
  std::stop_token stop = {};
};

// Starts a query, whose rows are then streamed with the database's types, such as to LoadArrow in
// headrace/files.h. The reader owns the connection, and is for one thread at a time. If the query fails
// midway, the reader returns an error in place of its end. No error holds the password.
absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ReadQuery(const QueryOptions& options);

}  // namespace headrace
