// Transactions on a lake's catalog.
#pragma once

#include <atomic>
#include <chrono>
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
  bool* lost_answer = nullptr;  // Gets set if a COMMIT went unanswered, even one that was then found out.
  bool backs_off = false;       // Return Obstructed in place of trying again; see obstruction.h.
  bool unguarded = false;       // For the guard's own transactions.
};

// Thread-safe.
class Catalog {
 public:
  using Connector = std::function<absl::StatusOr<std::unique_ptr<Connection>>()>;
  using Body = std::function<absl::Status(Connection&)>;
  using Job = std::function<absl::Status()>;

  // `first` is a connection from `connect`.
  Catalog(Connector connect, std::unique_ptr<Connection> first, DataPathChange data_path,
          CatalogTimeouts timeouts, std::string commit_message);

  // Each Write first asks `guard`, and fails with its error. Call it before any.
  void GuardWrites(std::function<absl::Status()> guard) { guard_ = std::move(guard); }

  absl::Duration busy_timeout() const { return timeouts_.busy; }
  Dialect dialect() const { return dialect_; }
  // Random and positive. It stands for this object in the catalog.
  int64_t id() const { return id_; }

  absl::StatusOr<std::unique_ptr<Connection>> Connect() const { return connect_(); }

  // Runs `body` on one state of the catalog. Headrace's own tables may be missing. Within a second of a
  // newer program's upgrade of the lake, it fails.
  absl::Status Read(const Body& body);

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

  // Unset unless Connection::HasOtherReaders. Otherwise, since when every look has found some.
  std::optional<absl::Time> OtherReadersSince();

  // For the body of a Write: it may commit only once `job` has succeeded, which is too slow to hold up
  // other writers. The transaction rolls back, its jobs run side by side, and it runs again. `key` tells
  // that a job is the same as in an earlier run.
  void NeedFirst(const std::string& key, Job job);
  // For the body of a Write: whether it has been rolled back for jobs before.
  bool HasRunJobs() const;

 private:
  using Jobs = std::map<std::string, Job>;
  using Outcomes = std::map<std::string, absl::Status>;

  // One run of a Write. If it leaves jobs in `wanted`, it has rolled back for them.
  absl::Status TryToWrite(const Body& body, int64_t call, const Outcomes& done, Jobs& wanted, bool& may_retry,
                          bool* lost_answer);
  // Refuses a PostgreSQL catalog that lacks our last commit, since what this process has cached is then
  // wrong.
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

  Mutex writing_;  // So that our own writers queue, instead of polling the database. Taken first.
  // All writes share one connection, whose cache of pages then stays valid from each to the next.
  std::unique_ptr<Connection> writer_ ABSL_GUARDED_BY(writing_);
  bool ready_for_writing_ ABSL_GUARDED_BY(writing_) = false;
  int64_t last_commit_ ABSL_GUARDED_BY(writing_) = 0;  // The least that our mark in the catalog can be.
  absl::Time marked_until_ ABSL_GUARDED_BY(writing_);  // Until then, nobody removes that mark.
  Jobs jobs_ ABSL_GUARDED_BY(writing_);
  const Outcomes* jobs_done_ ABSL_GUARDED_BY(writing_) = nullptr;

  std::counting_semaphore<> readers_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
  absl::Time readers_first_seen_ ABSL_GUARDED_BY(mutex_);
  absl::Time readers_last_seen_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace headrace::lake
