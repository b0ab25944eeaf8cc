// One ADBC connection, in terms of Arrow's C++ types and of Status.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "adbc/database.h"

namespace headrace::adbc {

using Row = std::vector<std::optional<std::string>>;  // Each value as text, or NULL.
using Rows = std::vector<Row>;
using StatementOptions = std::vector<std::pair<const char*, std::string>>;

// Tells what an error means, because the drivers' own codes do not. InvalidArgument blames the data, Aborted
// a conflict with another transaction, and Unavailable the connection or a lock.
using Classifier = absl::StatusCode (*)(std::string_view sqlstate, std::string_view message);

// One thread at a time may use it. It stays in the driver's autocommit mode, and callers run BEGIN and COMMIT
// as SQL. The drivers' own commit also begins the next transaction, and a failure of that could not be told
// from a failed commit.
class Connection {
 public:
  // `database` must outlive it. Without `classify`, every error is Internal. Its own error may quote the URI.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(AdbcDatabase& database,
                                                          Classifier classify = nullptr);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Such as "PostgreSQL".
  absl::StatusOr<std::string> Vendor();

  // Each takes one statement.
  absl::Status Run(const std::string& sql);
  absl::StatusOr<Rows> Query(const std::string& sql);
  absl::StatusOr<std::shared_ptr<arrow::Schema>> SchemaOf(const std::string& sql);
  // Streams the result. The reader must not outlive the connection, which runs nothing else meanwhile.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Read(const std::string& sql,
                                                                 const StatementOptions& options);

  // Bulk ingestion of one or more batches of one schema. The mode is "append" unless `options` say otherwise.
  absl::Status Ingest(const StatementOptions& options, const arrow::RecordBatchVector& batches);

  // Asks the database to fail the statement under way, if the driver can. Any thread may call this.
  void Cancel();

 private:
  class Statement;

  explicit Connection(Classifier classify) : classify_(classify) {}

  // Calls an ADBC function with an error as its last argument.
  template <typename Function, typename... Arguments>
  absl::Status Call(Function function, Arguments... arguments) const;

  const Classifier classify_;
  AdbcConnection connection_{};
};

}  // namespace headrace::adbc
