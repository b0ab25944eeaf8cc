#include "lake/catalog/postgres_pipeline.h"

#include <poll.h>

#include <algorithm>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::lake {
namespace {

// These are the same in every PostgreSQL.
enum : Oid {
  kBoolOid = 16,
  kByteaOid = 17,
  kInt8Oid = 20,
  kInt2Oid = 21,
  kInt4Oid = 23,
  kTextOid = 25,
  kNumericOid = 1700
};

constexpr size_t kMostPrepared = 512;
constexpr size_t kMostQueued = 4096;

// Numbers the parameters with $, and keeps lower() to ASCII whatever the database's locale. A parameter that
// is skipped gets a type in `types`, since PostgreSQL could not tell it.
std::string InPostgresSql(std::string_view sql, std::vector<Oid>& types) {
  std::string out;
  char quote = 0;
  bool lowering = false;
  for (size_t i = 0; i < sql.size(); ++i) {
    const char c = sql[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '(') {
      lowering = out.ends_with("lower");
    } else if (c == ')' && std::exchange(lowering, false)) {
      out += " COLLATE \"C\"";
    } else if (c == '?') {
      size_t number = 0;
      while (i + 1 < sql.size() && absl::ascii_isdigit(sql[i + 1])) number = number * 10 + (sql[++i] - '0');
      if (number == 0) number = types.size() + 1;
      if (number > types.size()) types.resize(number, kTextOid);
      types[number - 1] = 0;
      absl::StrAppend(&out, "$", number);
      continue;
    }
    out += c;
  }
  return out;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PostgresPipeline>> PostgresPipeline::Connect(const PostgresAddress& address,
                                                                            absl::Duration timeout) {
  std::map<std::string, std::string> settings = address.settings;
  // Refuse a standby. It may not have replayed a commit yet, whose files would then be taken for a dead
  // load's.
  settings["target_session_attrs"] = "read-write";
  auto pipeline = std::make_unique<PostgresPipeline>();
  pipeline->name_ = address.Name();
  pipeline->timeout_ = timeout;
  pipeline->connection_ = ConnectWithLibpq(std::move(settings));
  PGconn* connection = pipeline->connection_.get();
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0 ||
      PQenterPipelineMode(connection) == 0) {
    return pipeline->Lose(PQerrorMessage(connection));
  }
  const std::string_view encoding = PQparameterStatus(connection, "server_encoding");
  if (PQserverVersion(connection) < 140000 || (encoding != "UTF8" && encoding != "SQL_ASCII")) {
    return absl::FailedPreconditionError(
        absl::StrCat("the catalog ", pipeline->name_, " must be a UTF8 database of PostgreSQL 14 or later"));
  }
  return pipeline;
}

absl::StatusOr<const PostgresPipeline::Prepared*> PostgresPipeline::Prepare(std::string_view sql) {
  if (const auto found = prepared_.find(sql); found != prepared_.end()) return &found->second;
  PGconn* connection = connection_.get();
  if (prepared_.size() == kMostPrepared) {
    prepared_.clear();
    if (PQsendQueryParams(connection, "DEALLOCATE ALL", 0, nullptr, nullptr, nullptr, nullptr, 0) != 0)
      ++queued_;
  }
  Prepared prepared = {absl::StrCat("headrace_", ++names_)};
  const std::string text = InPostgresSql(sql, prepared.parameters);
  if (PQsendPrepare(connection, prepared.name.c_str(), text.c_str(),
                    static_cast<int>(prepared.parameters.size()), prepared.parameters.data()) == 0 ||
      PQsendDescribePrepared(connection, prepared.name.c_str()) == 0) {
    return Lose(PQerrorMessage(connection));
  }
  queued_ += 2;
  HEADRACE_RETURN_IF_ERROR(Collect(1, [&](const PGresult* description, size_t) {
    for (int i = 0; i < std::ssize(prepared.parameters); ++i)
      prepared.parameters[i] = PQparamtype(description, i);
  }));
  return &prepared_.emplace(sql, std::move(prepared)).first->second;
}

absl::Status PostgresPipeline::Queue(std::string_view sql, Cells parameters) {
  if (lost_) return Lose("");
  if (queued_ >= kMostQueued) HEADRACE_RETURN_IF_ERROR(Finish());
  HEADRACE_ASSIGN_OR_RETURN(const Prepared* prepared, Prepare(sql));
  const size_t count = parameters.size();
  if (count != prepared->parameters.size()) {
    return absl::InternalError("the wrong number of parameters for " + Quoted(sql));
  }
  texts_.resize(std::max(texts_.size(), count));
  values_.assign(count, nullptr);
  lengths_.assign(count, 0);
  formats_.assign(count, 0);
  for (size_t i = 0; i < count; ++i) {
    const Cell& cell = parameters[i];
    if (cell.kind == Cell::Kind::kNull) continue;
    std::string& text = texts_[i];
    text.clear();
    if (cell.kind == Cell::Kind::kInteger) {
      absl::StrAppend(&text, cell.integer);
    } else if (prepared->parameters[i] == kByteaOid) {
      values_[i] = cell.bytes.empty() ? "" : cell.bytes.data();
      lengths_[i] = static_cast<int>(cell.bytes.size());
      formats_[i] = 1;
      continue;
    } else if (absl::StrContains(cell.bytes, '\0')) {
      return absl::InvalidArgumentError("PostgreSQL cannot store the NUL in " + Quoted(cell.bytes));
    } else {
      text = cell.bytes;
    }
    values_[i] = text.c_str();
  }
  if (PQsendQueryPrepared(connection_.get(), prepared->name.c_str(), static_cast<int>(count), values_.data(),
                          lengths_.data(), formats_.data(), 0) == 0) {
    return Lose(PQerrorMessage(connection_.get()));
  }
  ++queued_;
  return absl::OkStatus();
}

void PostgresPipeline::Dispatch() {
  if (lost_ || queued_ == 0) return;
  sent_.push_back(std::exchange(queued_, 0));
  if (PQpipelineSync(connection_.get()) == 0) Lose(PQerrorMessage(connection_.get())).IgnoreError();
}

absl::Status PostgresPipeline::Finish() {
  return Finish([](Cells) { return false; });
}

absl::Status PostgresPipeline::Finish(Visitor visit) {
  bool wanted = true;
  return Collect(1, [&](const PGresult* result, size_t) {
    for (int row = 0; wanted && row < PQntuples(result); ++row) wanted = visit(CellsOf(result, row));
    // The cast is safe: PQcmdTuples only reads the result.
    if (!absl::SimpleAtoi(PQcmdTuples(const_cast<PGresult*>(result)), &changes_)) changes_ = 0;
  });
}

absl::StatusOr<std::vector<Rows>> PostgresPipeline::FinishMany(size_t count) {
  std::vector<Rows> results(count);
  HEADRACE_RETURN_IF_ERROR(Collect(count, [&](const PGresult* result, size_t statement) {
    for (int row = 0; row < PQntuples(result); ++row)
      results[statement].push_back(RowOf(CellsOf(result, row)));
  }));
  return results;
}

absl::Status PostgresPipeline::Collect(size_t count, absl::FunctionRef<void(const PGresult*, size_t)> use) {
  Dispatch();
  absl::Status status;
  // Count the connection as lost until the end. If `use` throws, answers stay unread and it cannot be used
  // again.
  const bool was_lost = std::exchange(lost_, true);
  if (was_lost) return Lose("");
  for (size_t group = 0; group < sent_.size() && loss_.ok(); ++group) {
    for (size_t i = 0; i < sent_[group] && loss_.ok(); ++i) {
      const bool is_wanted = group + 1 == sent_.size() && i + count >= sent_[group];
      // Stream the rows, so that no result is held in memory whole.
      if (is_wanted) PQsetSingleRowMode(connection_.get());
      while (const Result result = NextResult()) {
        const ExecStatusType type = PQresultStatus(result.get());
        if (type == PGRES_FATAL_ERROR && status.ok()) status = ErrorOf(result.get());
        if (type != PGRES_PIPELINE_ABORTED && is_wanted && status.ok())
          use(result.get(), i + count - sent_[group]);
      }
    }
    if (PQresultStatus(NextResult().get()) != PGRES_PIPELINE_SYNC) {
      Lose(PQerrorMessage(connection_.get())).IgnoreError();
    }
  }
  sent_.clear();
  lost_ = !loss_.ok();
  return lost_ ? loss_ : status;
}

PostgresPipeline::Result PostgresPipeline::NextResult() {
  PGconn* connection = connection_.get();
  const auto millis = std::min<int64_t>(absl::ToInt64Milliseconds(timeout_), std::numeric_limits<int>::max());
  while (loss_.ok() && PQisBusy(connection) != 0) {
    const int unsent = PQflush(connection);
    if (PQisBusy(connection) == 0) break;  // Flushing also reads.
    pollfd socket = {.fd = PQsocket(connection),
                     .events = static_cast<int16_t>(POLLIN | (unsent > 0 ? POLLOUT : 0))};
    const int ready = unsent < 0 || socket.fd < 0 ? 1 : poll(&socket, 1, static_cast<int>(millis));
    if (ready == 0) {
      Lose("it has not answered for " + absl::FormatDuration(timeout_)).IgnoreError();
    } else if (unsent < 0 || PQconsumeInput(connection) == 0) {
      Lose(PQerrorMessage(connection)).IgnoreError();
    }
  }
  return {loss_.ok() ? PQgetResult(connection) : nullptr, PQclear};
}

Cells PostgresPipeline::CellsOf(const PGresult* result, int row) {
  row_.assign(PQnfields(result), Cell());
  texts_.resize(std::max(texts_.size(), row_.size()));
  for (int i = 0; i < std::ssize(row_); ++i) {
    if (PQgetisnull(result, row, i) != 0) continue;
    const std::string_view text(PQgetvalue(result, row, i), PQgetlength(result, row, i));
    const Oid type = PQftype(result, i);
    // A NUMERIC without a precision is a sum, and one with is a DECIMAL of the user's.
    const bool is_number = type == kInt8Oid || type == kInt4Oid || type == kInt2Oid ||
                           (type == kNumericOid && PQfmod(result, i) < 0);
    if (int64_t number = 0; is_number && absl::SimpleAtoi(text, &number)) {
      row_[i] = Cell::Integer(number);
    } else if (type == kBoolOid) {
      row_[i] = Cell::Integer(text == "t" ? 1 : 0);
    } else if (type == kByteaOid && absl::HexStringToBytes(text.substr(2), &texts_[i])) {
      row_[i] = Cell::Blob(texts_[i]);
    } else {
      row_[i] = Cell::Text(text);
    }
  }
  return row_;
}

absl::Status PostgresPipeline::ErrorOf(const PGresult* result) {
  const auto field = [&](int code) -> std::string_view {
    const char* text = PQresultErrorField(result, code);
    return text == nullptr ? "" : text;
  };
  state_ = field(PG_DIAG_SQLSTATE);
  const std::string_view cause =
      state_.empty() ? PQresultErrorMessage(result) : field(PG_DIAG_MESSAGE_PRIMARY);
  if (field(PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR") return Lose(cause);
  const std::string message = absl::StrCat("the catalog ", name_, ": ", OneLine(cause));
  return state_.starts_with("53") ? absl::ResourceExhaustedError(message) : absl::InternalError(message);
}

absl::Status PostgresPipeline::Lose(std::string_view cause) {
  lost_ = true;
  loss_.Update(absl::UnavailableError(
      absl::StrCat("the catalog ", name_, ": ", cause.empty() ? "the connection was lost" : OneLine(cause))));
  return loss_;
}

}  // namespace headrace::lake
