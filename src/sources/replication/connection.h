// A connection to the source database, on which every wait ends when a stop is requested.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "postgres/address.h"
#include "postgres/connect.h"
#include "sources/replication/lsn.h"

namespace headrace::replication {

// A value of a result, as text. NULL is empty.
struct Field {
  bool is_true() const { return text == "t"; }
  int64_t number() const;
  Lsn lsn() const { return ParseLsn(text).value_or(0); }

  std::string text;
};
using Row = std::vector<Field>;
using Rows = std::vector<Row>;

// Where the source is, and what stops the calls to it.
struct Source {
  PostgresAddress address;
  std::stop_token stop;
};

absl::Status ReplicationStopped();

// An error is Unavailable if trying again later may help, PermissionDenied for a missing privilege, and
// Cancelled after a stop. For one thread at a time.
class Connection {
 public:
  enum class Mode { kSql, kReplication };  // The second also takes commands such as START_REPLICATION.
  static absl::StatusOr<Connection> Open(const Source& source, Mode mode = Mode::kSql);

  int version() const;  // The major one, such as 16.

  // Runs one or several statements. Returns the rows of the last that has a result.
  absl::StatusOr<Rows> Query(const std::string& sql);
  absl::Status Run(const std::string& sql) { return Query(sql).status(); }
  // For a query that gives exactly one row.
  absl::StatusOr<Row> QueryRow(const std::string& sql);

  // The rest is for COPY TO STDOUT and START_REPLICATION, which stream messages.
  absl::Status StartStream(const std::string& sql);
  // Reads the socket once, without waiting, and gives `visit` each whole message that has come. Returns false
  // once the stream has ended.
  absl::StatusOr<bool> ReadMessages(absl::FunctionRef<absl::Status(std::string_view)> visit);
  // Returns whether there is more to read. It gives up after `timeout`, and ignores a stop.
  bool WaitForInput(absl::Duration timeout);
  absl::Status SendMessage(std::string_view message);
  // Tells the source that we send no more, upon which it ends the stream.
  void EndSending();

 private:
  Connection(const Source& source, PostgresSocket socket)
      : name_(source.address.Name()), stop_(source.stop), socket_(std::move(socket)) {}

  absl::Status Send(const std::string& sql);
  absl::Status WaitForResult();
  // Reads the results that are left.
  absl::StatusOr<Rows> Finish();
  absl::Status ErrorOf(const PGresult* result) const;
  absl::Status Lost() const;

  std::string name_;
  std::stop_token stop_;
  PostgresSocket socket_;
};

// SQL for the end of the WAL that can be replicated.
inline constexpr std::string_view kWalEndSql =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

}  // namespace headrace::replication
