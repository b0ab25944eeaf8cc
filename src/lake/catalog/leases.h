// Named leases in the catalog, by which processes share out work and fence each other off.
//
// A lease ends when its holder releases it, dies, or fails to renew it for the lease time by the database's
// clock. A death shows at once, because each holder keeps a lock that goes with its process.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "lake/catalog/catalog.h"

namespace headrace::lake {

class Leases;

// Thread-safe. Destroying it releases the lease, and so must not happen inside a transaction.
class Lease {
 public:
  Lease(Leases& leases, std::string name, int64_t epoch)
      : leases_(leases), name_(std::move(name)), epoch_(epoch) {}
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  // Higher than that of every lease that the lake has given out before.
  int64_t epoch() const { return epoch_; }

  // For the body of a Write. Aborted if the lease has ended; otherwise nobody can take it before the commit.
  absl::Status Check(Connection& db) const;

 private:
  Leases& leases_;
  const std::string name_;
  const int64_t epoch_;
};

// The leases that this process holds. Thread-safe. It must outlive them. The first TryAcquire starts a
// thread, which renews them and retries releases that failed.
//
// The locks, in the order in which they are taken:
// - `acquiring_` lets one TryAcquire run at a time.
// - `connection_mutex_` guards this object's own connection, which holds the process's liveness lock.
// - `mutex_` guards the lists of leases, and is never held during a call to the database.
class Leases {
 public:
  Leases(Catalog& catalog, absl::Duration time) : catalog_(catalog), time_(time) {}

  // Returns null if another process holds the lease, and the same Lease if this object already does. Must not
  // be called inside a transaction. Others can read the `note`.
  absl::StatusOr<std::shared_ptr<Lease>> TryAcquire(const std::string& name, const std::string& note = "");

  // The note of the lease's holder, which may be this process. Empty if nobody holds it.
  absl::StatusOr<std::string> NoteOf(Connection& db, const std::string& name) const;

  // For the body of a Write. Ends for good the lease `name`, or with no name every lease, if it has lapsed or
  // its holder has died. Returns the names of those that remain.
  absl::StatusOr<std::set<std::string>> EndLapsed(
      Connection& db, const std::optional<std::string>& name = std::nullopt) const;

 private:
  friend class Lease;

  void Release(const std::string& name, int64_t epoch);
  void RenewIfDue();
  // Runs a statement that renews or releases leases. On PostgreSQL it uses our own connection, so that it
  // need not wait for a writer that may be frozen. On SQLite it is a Catalog::Write.
  absl::Status RunLeaseStatement(const std::function<absl::Status(Connection&)>& statement);
  // Calls `use` with our own connection. If that is missing or broken, first connects and takes the liveness
  // lock.
  absl::Status UseOwnConnection(const std::function<absl::Status(Connection&)>& use);

  Catalog& catalog_;
  const absl::Duration time_;

  Mutex acquiring_;  // Taken first.
  Mutex connection_mutex_;
  std::unique_ptr<Connection> connection_ ABSL_GUARDED_BY(connection_mutex_);  // Holds the liveness lock.

  Mutex mutex_;  // Taken last.
  std::map<std::string, std::weak_ptr<Lease>> held_ ABSL_GUARDED_BY(mutex_);
  // Names and epochs whose release failed.
  std::vector<std::pair<std::string, int64_t>> unreleased_ ABSL_GUARDED_BY(mutex_);

  absl::Time renewed_ = SteadyNow();  // Only the thread `renewer_` uses this.
  std::jthread renewer_;              // Last, so that it stops first.
};

}  // namespace headrace::lake
