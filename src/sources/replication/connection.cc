#include "sources/replication/connection.h"

#include <poll.h>

#include <algorithm>
#include <map>
#include <memory>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"

namespace headrace::replication {
namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr absl::Duration kStopCheckInterval = absl::Milliseconds(100);

// The join leaves out the settings that this version of PostgreSQL lacks.
constexpr char kSessionSettings[] = R"(
  SELECT set_config(name, wanted, false) FROM pg_catalog.pg_settings JOIN (VALUES
    -- A value has one spelling, whatever the user's or the database's settings.
    ('DateStyle', 'ISO'), ('TimeZone', 'GMT'), ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'),
    ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'),
    -- A policy that would hide rows makes an error instead.
    ('row_security', 'off'),
    -- A copy may take hours, and keeps the table's order.
    ('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
    ('transaction_timeout', '0'), ('synchronize_seqscans', 'off'), ('jit', 'off'),
    ('max_parallel_workers_per_gather', '0'),
    -- The source lets go of our lock and our slot within a minute after the network has.
    ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3')
  ) AS settings(name, wanted) USING (name))";

// By PostgreSQL's SQLSTATE.
absl::StatusCode CodeOf(std::string_view state) {
  if (state == "42501") return absl::StatusCode::kPermissionDenied;
  if (state == "42704") return absl::StatusCode::kNotFound;
  // Lost connections, conflicts, a shutdown, too many connections, a lock's timeout, and a slot in use.
  for (const std::string_view passing : {"08", "40", "57", "53300", "55P03", "55006"}) {
    if (state.starts_with(passing)) return absl::StatusCode::kUnavailable;
  }
  return absl::StatusCode::kFailedPrecondition;
}

Rows RowsOf(const PGresult* result) {
  Rows rows(PQntuples(result), Row(PQnfields(result)));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < std::ssize(rows[row]); ++column)
      rows[row][column].text = PQgetvalue(result, row, column);
  }
  return rows;
}

}  // namespace

int64_t Field::number() const {
  int64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

absl::Status ReplicationStopped() { return absl::CancelledError("the replication was stopped"); }

absl::StatusOr<Connection> Connection::Open(const Source& source, Mode mode) {
  std::map<std::string, std::string> settings = source.address.settings;
  // Without this, what we send into a dead network would be retried for a quarter of an hour.
  settings.insert({"tcp_user_timeout", "60000"});
  settings["replication"] = mode == Mode::kReplication ? "database" : "false";
  Connection connection(source, ConnectWithLibpq(std::move(settings)));
  if (PQstatus(connection.socket_.get()) != CONNECTION_OK) return connection.Lost();
  // A copy's connections could wait for an ALTER TABLE that waits for the first of them. But a new slot must
  // wait for every open transaction, however long.
  const char* const lock_timeout = mode == Mode::kReplication ? "0" : "10s";
  HEADRACE_RETURN_IF_ERROR(
      connection.Run(absl::StrCat(kSessionSettings, "; SET lock_timeout = '", lock_timeout, "'")));
  return connection;
}

int Connection::version() const { return PQserverVersion(socket_.get()) / 10000; }

absl::StatusOr<Rows> Connection::Query(const std::string& sql) {
  HEADRACE_RETURN_IF_ERROR(Send(sql));
  return Finish();
}

absl::StatusOr<Row> Connection::QueryRow(const std::string& sql) {
  HEADRACE_ASSIGN_OR_RETURN(Rows rows, Query(sql));
  if (rows.size() != 1)
    return absl::InternalError(absl::StrCat("the source gave ", rows.size(), " rows for one"));
  return std::move(rows[0]);
}

absl::Status Connection::StartStream(const std::string& sql) {
  HEADRACE_RETURN_IF_ERROR(Send(sql));
  HEADRACE_RETURN_IF_ERROR(WaitForResult());
  const Result result(PQgetResult(socket_.get()), PQclear);
  const ExecStatusType status = PQresultStatus(result.get());
  return status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH ? absl::OkStatus() : ErrorOf(result.get());
}

absl::StatusOr<bool> Connection::ReadMessages(absl::FunctionRef<absl::Status(std::string_view)> visit) {
  // After a loss, the messages that came before it may still tell its cause.
  const bool is_lost = PQconsumeInput(socket_.get()) == 0;
  while (true) {
    char* bytes = nullptr;
    const int size = PQgetCopyData(socket_.get(), &bytes, /*async=*/1);
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(bytes, PQfreemem);
    if (size > 0) {
      HEADRACE_RETURN_IF_ERROR(visit({bytes, static_cast<size_t>(size)}));
    } else if (size == -1) {
      HEADRACE_RETURN_IF_ERROR(Finish().status());
      return false;
    } else if (size < 0 || is_lost) {
      return Lost();
    } else {
      return true;
    }
  }
}

bool Connection::WaitForInput(absl::Duration timeout) {
  pollfd input = {.fd = PQsocket(socket_.get()), .events = POLLIN};
  return poll(&input, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) > 0;
}

absl::Status Connection::SendMessage(std::string_view message) {
  const bool is_sent = PQputCopyData(socket_.get(), message.data(), static_cast<int>(message.size())) == 1 &&
                       PQflush(socket_.get()) == 0;
  return is_sent ? absl::OkStatus() : Lost();
}

void Connection::EndSending() { PQputCopyEnd(socket_.get(), nullptr); }

absl::Status Connection::Send(const std::string& sql) {
  if (stop_.stop_requested()) return ReplicationStopped();
  return PQsendQuery(socket_.get(), sql.c_str()) == 1 ? absl::OkStatus() : Lost();
}

absl::Status Connection::WaitForResult() {
  while (PQisBusy(socket_.get()) == 1) {
    if (stop_.stop_requested()) {
      // The source would not notice a closed connection while it waits, as it does to create a slot.
      const std::unique_ptr<PGcancel, decltype(&PQfreeCancel)> cancel(PQgetCancel(socket_.get()),
                                                                      PQfreeCancel);
      char ignored[256];
      PQcancel(cancel.get(), ignored, sizeof ignored);
      return ReplicationStopped();
    }
    WaitForInput(kStopCheckInterval);
    if (PQconsumeInput(socket_.get()) == 0) return Lost();
  }
  return absl::OkStatus();
}

absl::StatusOr<Rows> Connection::Finish() {
  absl::Status status;
  Rows rows;
  while (true) {
    status.Update(WaitForResult());
    if (PQisBusy(socket_.get()) == 1) return status;
    const Result result(PQgetResult(socket_.get()), PQclear);
    const ExecStatusType kind = PQresultStatus(result.get());
    // The last kind means that the source has ended its half of a stream.
    if (!result || kind == PGRES_COPY_IN) break;
    if (kind == PGRES_TUPLES_OK) {
      rows = RowsOf(result.get());
    } else if (kind != PGRES_COMMAND_OK) {
      status.Update(ErrorOf(result.get()));
    }
  }
  HEADRACE_RETURN_IF_ERROR(status);
  return rows;
}

absl::Status Connection::ErrorOf(const PGresult* result) const {
  const char* const state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (state == nullptr) return Lost();  // The error is libpq's own.
  std::string message = absl::StrCat("the source ", name_);
  for (const char part : {PG_DIAG_MESSAGE_PRIMARY, PG_DIAG_MESSAGE_DETAIL, PG_DIAG_MESSAGE_HINT}) {
    if (const char* const text = PQresultErrorField(result, part))
      absl::StrAppend(&message, ": ", OneLine(text));
  }
  return {CodeOf(state), message};
}

absl::Status Connection::Lost() const {
  return absl::UnavailableError(
      absl::StrCat("the source ", name_, ": ", OneLine(PQerrorMessage(socket_.get()))));
}

}  // namespace headrace::replication
