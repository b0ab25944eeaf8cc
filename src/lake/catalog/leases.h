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

// Thread-safe. It must outlive its leases. Its thread starts with the first.
class Leases {
 public:
  Leases(Catalog& catalog, absl::Duration time) : catalog_(catalog), time_(time) {}

  // Null if another holds it. If this object does, the result is that same lease. Not inside a transaction.
  absl::StatusOr<std::shared_ptr<Lease>> TryAcquire(const std::string& name);

  // For the body of a Write. Ends for good the leases that have lapsed, and returns the names of the rest.
  absl::StatusOr<std::set<std::string>> EndLapsed(Connection& db) const;

 private:
  friend class Lease;

  // Ends those whose name is `name`, or all. Returns the names of those that it has left.
  absl::StatusOr<std::set<std::string>> EndLapsed(Connection& db,
                                                  const std::optional<std::string>& name) const;
  void Release(const std::string& name, int64_t epoch);
  void RenewIfDue();
  // Runs a statement. On PostgreSQL it does not wait for the writers, one of whom may be frozen.
  absl::Status RunAside(const std::function<absl::Status(Connection&)>& statement);
  absl::Status UseAside(const std::function<absl::Status(Connection&)>& use);

  Catalog& catalog_;
  const absl::Duration time_;

  Mutex acquiring_;  // Taken first.
  Mutex aside_mutex_;
  std::unique_ptr<Connection> aside_ ABSL_GUARDED_BY(aside_mutex_);  // Has the lock that shows that we live.

  Mutex mutex_;  // Taken last.
  std::map<std::string, std::weak_ptr<Lease>> held_ ABSL_GUARDED_BY(mutex_);
  // Names and epochs whose release failed.
  std::vector<std::pair<std::string, int64_t>> unreleased_ ABSL_GUARDED_BY(mutex_);

  absl::Time renewed_ = SteadyNow();  // For the timer alone.
  std::jthread renewer_;              // Last, so that it stops first.
};

}  // namespace headrace::lake
