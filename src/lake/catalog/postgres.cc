// The catalog connection for PostgreSQL.
//
// Headrace's writers take turns by an advisory lock. DuckDB's take none: whoever stores a snapshot's id
// second breaks its primary key, and starts again.
#include <algorithm>
#include <limits>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "headrace/load.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/obstruction.h"
#include "lake/catalog/postgres_pipeline.h"
#include "lake/catalog/read_ahead.h"

// The two keys of the writers' lock: "hdrc", and the schema that holds the lake.
#define HEADRACE_LOCK_CLASS "1751413347"
#define HEADRACE_LAKE_SCHEMA "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

namespace headrace::lake {
namespace {

constexpr char kLockTimeout[] = "55P03";
// How long a holder of leases may take to notice that its connection is gone, and to make another.
constexpr absl::Duration kLongestReconnection = absl::Seconds(1);

std::string Millis(absl::Duration time) {
  return absl::StrCat(
      std::clamp<int64_t>(absl::ToInt64Milliseconds(time), 1, std::numeric_limits<int>::max()));
}

// Statements without results are queued, so an error may surface in a later call. Within a transaction, the
// first error is kept in `error_`, and later statements return it until Rollback. A connection that has been
// lost, or has rolled back a CREATE, is unusable.
class PostgresConnection final : public Connection {
 public:
  PostgresConnection(std::unique_ptr<PostgresPipeline> pipeline, CatalogTimeouts timeouts)
      : pipeline_(std::move(pipeline)), timeouts_(timeouts) {}

  absl::Status SetUp() {
    const std::pair<const char*, std::string> settings[] = {
        // How the server formats values.
        {"TimeZone", "GMT"},  // The one zone that needs no files.
        {"DateStyle", "ISO"},
        {"IntervalStyle", "postgres"},
        {"extra_float_digits", "3"},
        {"bytea_output", "hex"},
        // Each statement is planned once, perhaps while its tables are still tiny.
        {"plan_cache_mode", "force_generic_plan"},
        {"enable_seqscan", "off"},
        {"jit", "off"},
        // For the statements outside Begin.
        {"default_transaction_isolation", "read committed"},
        {"idle_session_timeout", "0"},
        {"idle_in_transaction_session_timeout", Millis(timeouts_.silence)},
        {"lock_timeout", Millis(std::min(timeouts_.busy, timeouts_.silence / 2))}};
    for (const auto& [name, value] : settings) {
      HEADRACE_RETURN_IF_ERROR(Run("SELECT set_config(?, ?, FALSE)", {name, value}));
    }
    // Turn synchronous_commit on if it is off. Any other value already makes commits durable, and is left as
    // the administrator set it.
    return RunNow(
        "SELECT set_config('synchronous_commit', 'on', FALSE) "
        "WHERE current_setting('synchronous_commit') = 'off'");
  }

  Dialect dialect() const override { return Dialect::kPostgres; }

  absl::Status Each(std::string_view sql, Cells parameters, absl::FunctionRef<bool(Cells)> visit) override {
    HEADRACE_RETURN_IF_ERROR(error_);
    if (const Rows* known = read_ahead_.OnStatement(sql, parameters)) {
      has_answered_ = true;
      for (const Row& row : *known) {
        if (!visit(CellsIn(row))) break;
      }
      return absl::OkStatus();
    }
    HEADRACE_RETURN_IF_ERROR(Queue(sql, parameters));
    return Note(pipeline_->Finish([&](Cells row) {
      has_answered_ = true;
      return visit(row);
    }));
  }

  absl::Status Execute(std::string_view sql, Cells parameters) override {
    HEADRACE_RETURN_IF_ERROR(error_);
    read_ahead_.OnStatement(sql, parameters);
    return Queue(sql, parameters);
  }

  void FollowRoutine(std::string_view name) override {
    // An error is kept in `error_`, for the transaction's next statement.
    Note(FetchAll(read_ahead_.Begin(name))).IgnoreError();
  }

  int64_t changes() override {
    return error_.ok() && Note(pipeline_->Finish()).ok() ? pipeline_->changes() : 0;
  }

  // Reports only changes to the settings that PrepareForWriting checks, not every commit.
  absl::StatusOr<bool> OthersHaveWritten() override {
    HEADRACE_ASSIGN_OR_RETURN(const Rows now,
                              Query("SELECT value FROM ducklake_metadata WHERE key IN ('version', "
                                    "'data_path', 'require_commit_message') "
                                    "UNION ALL SELECT value FROM headrace_metadata WHERE key = 'version'"));
    return std::exchange(versions_, now) != now;
  }

  absl::Status Begin(bool write) override {
    in_transaction_ = true;
    is_writer_ = write;
    has_answered_ = has_created_ = false;
    reconnected_by_.reset();
    if (!write) return Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    // Each statement must see what the last holder of the lock committed, which a repeatable read would not.
    HEADRACE_RETURN_IF_ERROR(Run("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE"));
    // Every load waits for the holder of the writers' lock. So once we have it, we wait only briefly for
    // other programs' locks.
    return Run(
        "SELECT set_config('lock_timeout', '25ms', TRUE) FROM pg_advisory_xact_lock(" HEADRACE_LOCK_CLASS
        ", CAST(" HEADRACE_LAKE_SCHEMA " AS INTEGER))");
  }

  absl::Status Commit() override {
    HEADRACE_RETURN_IF_ERROR(Run("COMMIT"));
    absl::Status status = Note(pipeline_->Finish());
    if (pipeline_->is_lost()) return UnknownOutcomeError(status.message());
    if (status.ok()) in_transaction_ = false;
    read_ahead_.End(status.ok());
    return status;
  }

  void Rollback() override {
    if (!in_transaction_) return;
    // An error that has not been seen yet would make the server skip the ROLLBACK.
    const bool failed = !pipeline_->Finish().ok() || !error_.ok();
    const bool lock_timed_out = failed && pipeline_->state() == kLockTimeout;
    read_ahead_.End(!failed);
    in_transaction_ = false;
    error_ = absl::OkStatus();
    // Don't reuse a connection that rolls back a CREATE. Statements that were prepared for that table may not
    // fit the next table of its name.
    is_unusable_ = has_created_ || !pipeline_->Queue("ROLLBACK", {}).ok();
    pipeline_->Dispatch();
    if (lock_timed_out && !is_unusable_) EndFrozenWriter();
  }

  bool may_retry() const override {
    return is_writer_ ? is_transient_ && !error_.ok() : pipeline_->is_lost() && !has_answered_;
  }
  bool is_unusable() const override { return is_unusable_ || pipeline_->is_lost(); }

  // The lock is shared, because the server may not have noticed yet that the holder's last connection is
  // gone.
  absl::Status TakeLivenessLock(int64_t holder) override {
    // This connection renews the leases, so if it hangs, it must time out well before they lapse.
    pipeline_->set_timeout(std::max(timeouts_.silence / 4, absl::Seconds(2)));
    return RunNow("SELECT pg_advisory_lock_shared(CAST(? AS BIGINT))", {holder});
  }

  // A live holder also lacks its lock while it reconnects, so wait a little before calling it dead. All the
  // calls of one transaction share that wait.
  absl::StatusOr<bool> IsAlive(int64_t holder) override {
    for (;; Sleep(absl::Milliseconds(20))) {
      HEADRACE_ASSIGN_OR_RETURN(const bool locked,
                                Any("SELECT 1 WHERE CASE WHEN pg_try_advisory_lock(CAST(?1 AS BIGINT)) "
                                    "THEN NOT pg_advisory_unlock(CAST(?1 AS BIGINT)) ELSE TRUE END",
                                    {holder}));
      if (locked) return true;
      if (!reconnected_by_)
        reconnected_by_ = SteadyNow() + std::min(kLongestReconnection, timeouts_.silence / 4);
      if (SteadyNow() >= *reconnected_by_) return false;
    }
  }

 private:
  absl::StatusOr<bool> LookForTable(const std::string& name) override {
    return Any("SELECT 1 FROM pg_class WHERE relname = ? AND relnamespace = " HEADRACE_LAKE_SCHEMA, {name});
  }

  absl::Status Queue(std::string_view sql, Cells parameters) {
    has_created_ |= sql.starts_with("CREATE");
    return Note(pipeline_->Queue(sql, parameters));
  }

  absl::Status FetchAll(std::vector<ReadAhead::Query> queries) {
    if (queries.empty()) return absl::OkStatus();
    // Preparing a statement waits for those before it, whose results would be lost. So prepare all first. The
    // second pass is for when the first has made the pipeline forget its statements.
    for (int pass = 0; pass < 2; ++pass) {
      for (const ReadAhead::Query& query : queries)
        HEADRACE_RETURN_IF_ERROR(pipeline_->PrepareNow(query.sql));
    }
    for (const ReadAhead::Query& query : queries)
      HEADRACE_RETURN_IF_ERROR(pipeline_->Queue(query.sql, CellsIn(query.parameters)));
    HEADRACE_ASSIGN_OR_RETURN(std::vector<Rows> results, pipeline_->FinishMany(queries.size()));
    for (size_t i = 0; i < queries.size(); ++i)
      read_ahead_.Keep(std::move(queries[i]), std::move(results[i]));
    return absl::OkStatus();
  }

  // Records an error of the transaction. PostgreSQL has then aborted that, so all its later calls return this
  // error.
  absl::Status Note(absl::Status status) {
    if (status.ok() || !in_transaction_) return status;
    const std::string& state = pipeline_->state();
    // A taken key or table name, a serialization failure or a deadlock.
    const bool conflict = absl::IsInternal(status) && (state == "23505" || state == "42P07" ||
                                                       state.starts_with("40") || state == kLockTimeout);
    is_transient_ = conflict || pipeline_->is_lost();
    if (conflict) {
      const std::string message = absl::StrCat(status.message(), " (other writers were in the way)");
      status = state == kLockTimeout ? Obstructed(message) : absl::UnavailableError(message);
    }
    return error_ = status;
  }

  // Ends the session that holds the writers' lock, if it has been silent for too long. PostgreSQL itself ends
  // a transaction that is idle, but not one whose client froze in the middle of a message.
  void EndFrozenWriter() {
    Query(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE locktype = 'advisory' AND granted AND datname = current_database() AND objsubid = 2 "
        "AND classid = " HEADRACE_LOCK_CLASS " AND objid = " HEADRACE_LAKE_SCHEMA
        " AND wait_event_type = 'Client' "
        "AND state_change < clock_timestamp() - CAST(? AS INTERVAL)",
        {Millis(timeouts_.silence) + " ms"})
        .IgnoreError();  // A role may end only its own sessions.
  }

  const std::unique_ptr<PostgresPipeline> pipeline_;
  const CatalogTimeouts timeouts_;
  ReadAhead read_ahead_;
  Rows versions_;
  bool is_unusable_ = false;

  // The state of the current transaction.
  bool in_transaction_ = false;
  bool is_writer_ = false;
  bool has_answered_ = false;
  bool has_created_ = false;
  std::optional<absl::Time> reconnected_by_;
  absl::Status error_;
  bool is_transient_ = false;  // The error was a conflict or a lost connection, so a retry may succeed.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> ConnectToPostgres(const PostgresAddress& address,
                                                              CatalogTimeouts timeouts) {
  HEADRACE_ASSIGN_OR_RETURN(auto pipeline,
                            PostgresPipeline::Connect(address, timeouts.busy + timeouts.silence));
  auto connection = std::make_unique<PostgresConnection>(std::move(pipeline), timeouts);
  HEADRACE_RETURN_IF_ERROR(connection->SetUp());
  return connection;
}

}  // namespace headrace::lake
