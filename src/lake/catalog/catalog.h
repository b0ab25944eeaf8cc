// Transactions on a lake's catalog.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <semaphore>
#include <string>
#include <type_traits>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

struct WriteOptions {
  // If not null, is set to true when a COMMIT gets no answer, even if its outcome is found out afterwards.
  bool* lost_answer = nullptr;
  bool backs_off = false;    // Return Obstructed in place of trying again; see obstruction.h.
  bool unguarded = false;    // Skip the guard of GuardWrites. The guard's own transactions need this.
  std::string_view routine;  // For Connection::FollowRoutine. May be empty.
};

// Runs transactions, and retries those that may succeed on a second try. Thread-safe.
//
// Each Read takes a connection from the pool `idle_`, so reads run in parallel. On PostgreSQL the semaphore
// `readers_` limits how many do. Writes share one connection, and hold `writing_` during each run of their
// body, so a body must not call Write. `mutex_` guards the pool and the times at which other readers were
// seen, and is never held during a call to the database.
class Catalog {
 public:
  using Connector = std::function<absl::StatusOr<std::unique_ptr<Connection>>()>;
  using Body = std::function<absl::Status(Connection&)>;
  using Job = std::function<absl::Status()>;

  // `first` is a connection from `connect`.
  Catalog(Connector connect, std::unique_ptr<Connection> first, DataPathChange data_path,
          CatalogTimeouts timeouts, std::string commit_message);

  // Makes each Write call `guard` first, and fail with its error. Call this before the first Write.
  void GuardWrites(std::function<absl::Status()> guard) { guard_ = std::move(guard); }

  absl::Duration busy_timeout() const { return timeouts_.busy; }
  Dialect dialect() const { return dialect_; }
  // A random positive number, which identifies this process's leases and commit marks in the catalog.
  int64_t id() const { return id_; }

  absl::StatusOr<std::unique_ptr<Connection>> Connect() const { return connect_(); }

  // Runs `body` on one state of the catalog. Headrace's own tables may be missing. If a newer program
  // upgrades the lake's format, reads start to fail within a second.
  absl::Status Read(const Body& body);

  // Read for a few lookups that a write will follow. On SQLite it borrows the writers' connection if that is
  // free, because any other must parse the whole schema again once a write has created an inlined table. Its
  // caller must not be within a Write, and `body` must not call one.
  absl::Status ReadBeforeWrite(const Body& body);

  // The same for a body that returns a StatusOr.
  template <typename Query>
  auto Get(Query query) {
    std::invoke_result_t<Query, Connection&> result;
    const absl::Status status = Read([&](Connection& db) { return (result = query(db)).status(); });
    if (!status.ok()) result = status;
    return result;
  }

  // Runs `body` as the only writer, and commits unless it fails. Only an UnknownOutcomeError leaves open
  // whether it did. After a conflict, a lost connection or a job, `body` runs again from its start.
  absl::Status Write(const Body& body, const WriteOptions& options = {});

  // The time since which every call has found another program reading the catalog (see
  // Connection::HasOtherReaders). Unset if this call finds none.
  std::optional<absl::Time> OtherReadersSince();

  // Call from the body of a Write. Makes the commit depend on `job`, which is too slow to run while other
  // writers wait. The transaction rolls back, its jobs run in parallel, and the body runs again. A job whose
  // `key` was given in an earlier run is not repeated.
  void RequireJob(const std::string& key, Job job);
  // For the body of a Write: whether it has been rolled back for jobs before.
  bool HasRunJobs() const;

 private:
  using Jobs = std::map<std::string, Job>;
  using Outcomes = std::map<std::string, absl::Status>;

  // One run of a Write. If it leaves jobs in `wanted`, it has rolled back for them.
  absl::Status TryToWrite(const Body& body, const WriteOptions& options, int64_t call, const Outcomes& done,
                          Jobs& wanted, bool& may_retry);
  // Fails if a PostgreSQL catalog lacks our last commit, as after a restore. What this process has cached
  // would then be wrong.
  absl::Status CheckNothingIsLost(Connection& db) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  // Asks the catalog what became of a commit whose answer was lost. Unset if it cannot be reached in time.
  std::optional<bool> FindOutIfCommitted(int64_t call);
  // Connects if `db` is null, and leaves it null if it should not be used again.
  absl::Status Transact(std::unique_ptr<Connection>& db, bool write, const Body& body, bool& may_retry);

  const Connector connect_;
  const Dialect dialect_;
  const DataPathChange data_path_;
  const std::string commit_message_;
  const CatalogTimeouts timeouts_;
  const int64_t id_;
  std::function<absl::Status()> guard_;
  std::atomic<int64_t> calls_ = 0;
  std::atomic<int64_t> versions_checked_ = absl::ToUnixNanos(SteadyNow());

  // Makes this process's writers queue, instead of polling the database. Lock it before `mutex_`.
  Mutex writing_;
  // All writes share one connection, so that its page cache stays valid from one write to the next.
  std::unique_ptr<Connection> writer_ ABSL_GUARDED_BY(writing_);
  bool ready_for_writing_ ABSL_GUARDED_BY(writing_) = false;
  // Our commit mark in the catalog (see MarkCommit) must be at least `last_commit_`.
  int64_t last_commit_ ABSL_GUARDED_BY(writing_) = 0;
  // No other writer removes that mark as stale before this time.
  absl::Time marked_until_ ABSL_GUARDED_BY(writing_);
  Jobs jobs_ ABSL_GUARDED_BY(writing_);
  const Outcomes* jobs_done_ ABSL_GUARDED_BY(writing_) = nullptr;

  std::counting_semaphore<> readers_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
  absl::Time readers_first_seen_ ABSL_GUARDED_BY(mutex_);
  absl::Time readers_last_seen_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace headrace::lake
