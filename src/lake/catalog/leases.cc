#include "lake/catalog/leases.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"

namespace headrace::lake {
namespace {

// How often a holder pings PostgreSQL. It must notice a lost connection, and reconnect, within the time for
// which Connection::IsAlive waits.
constexpr absl::Duration kHeartbeatInterval = absl::Milliseconds(200);

// Finds out whether the database has closed the connection, which also drops our liveness lock.
absl::Status PingDatabase(Connection& db) { return db.RunNow("SELECT 1"); }

// SQL for the database's time, in microseconds since 1970.
std::string DatabaseClock(const Connection& db) {
  return db.dialect() == Dialect::kPostgres
             ? "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)"
             : "CAST((julianday('now') - 2440587.5) * 86400000000 AS BIGINT)";
}

}  // namespace

Lease::~Lease() { leases_.Release(name_, epoch_); }

absl::Status Lease::Check(Connection& db) const {
  HEADRACE_ASSIGN_OR_RETURN(
      const bool held, db.Any("SELECT 1 FROM headrace_lease WHERE name = ? AND epoch = ? AND expires_at > " +
                                  DatabaseClock(db),
                              {name_, epoch_}));
  if (held) return absl::OkStatus();
  return ConflictError(
      absl::StrCat("this process lost its lease on ", Quoted(name_),
                   ", having been frozen or cut off from the catalog; nothing was committed"));
}

absl::StatusOr<std::shared_ptr<Lease>> Leases::TryAcquire(const std::string& name, const std::string& note) {
  const MutexLock turn(acquiring_);
  if (const MutexLock lock(mutex_); held_.contains(name)) {
    if (std::shared_ptr<Lease> lease = held_[name].lock()) return lease;
  }
  if (!renewer_.joinable()) {
    const bool is_postgres = catalog_.dialect() == Dialect::kPostgres;
    const absl::Duration period = is_postgres ? std::min(time_ / 4, kHeartbeatInterval) : time_ / 4;
    renewer_ = StartTimer("hr-leases", period, [this] { RenewIfDue(); });
  }
  // Connect, if this is the first lease. A connection that has been lost since is for the heartbeat to find.
  HEADRACE_RETURN_IF_ERROR(UseOwnConnection([](Connection&) { return absl::OkStatus(); }));
  int64_t epoch = 0;
  const absl::Status status = catalog_.Write([&](Connection& db) -> absl::Status {
    epoch = 0;
    // We may still have a row of this name, for a lease that is being released.
    HEADRACE_RETURN_IF_ERROR(
        db.Run("DELETE FROM headrace_lease WHERE name = ? AND writer_id = ?", {name, catalog_.id()}));
    HEADRACE_ASSIGN_OR_RETURN(const std::set<std::string> taken, EndLapsed(db, name));
    if (!taken.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(
        epoch, db.Number("UPDATE headrace_metadata SET value = CAST(CAST(value AS BIGINT) + 1 AS VARCHAR) "
                         "WHERE key = 'epoch' RETURNING CAST(value AS BIGINT)"));
    if (epoch == 0) return absl::DataLossError("the catalog has lost the epoch of its leases");
    return db.Run("INSERT INTO headrace_lease VALUES (?, ?, ?, ? + " + DatabaseClock(db) + ", ?)",
                  {name, catalog_.id(), epoch, absl::ToInt64Microseconds(time_), note});
  });
  if (IsUnknownOutcome(status)) {
    const MutexLock lock(mutex_);
    unreleased_.emplace_back(name, epoch);
    // The outcome of the caller's work is not in doubt, since that has not begun.
    return absl::UnavailableError(status.message());
  }
  HEADRACE_RETURN_IF_ERROR(status);
  if (epoch == 0) return nullptr;
  auto lease = std::make_shared<Lease>(*this, name, epoch);
  const MutexLock lock(mutex_);
  held_[name] = lease;
  return lease;
}

absl::StatusOr<std::string> Leases::NoteOf(Connection& db, const std::string& name) const {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT writer_id, note FROM headrace_lease WHERE name = ? AND expires_at > " + DatabaseClock(db),
          {name}));
  if (rows.empty()) return "";
  const int64_t holder = rows[0][0].integer();
  HEADRACE_ASSIGN_OR_RETURN(const bool is_alive, holder == catalog_.id() ? true : db.IsAlive(holder));
  return is_alive ? rows[0][1].text() : "";
}

absl::StatusOr<std::set<std::string>> Leases::EndLapsed(Connection& db,
                                                        const std::optional<std::string>& name) const {
  const std::string which = " FROM headrace_lease WHERE name = coalesce(?, name)";
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE" + which + " AND expires_at <= " + DatabaseClock(db), {name}));
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("SELECT name, writer_id" + which, {name}));
  std::map<int64_t, bool> alive = {{catalog_.id(), true}};
  std::set<std::string> names;
  for (const Row& row : rows) {
    const int64_t holder = row[1].integer();
    if (!alive.contains(holder)) {
      HEADRACE_ASSIGN_OR_RETURN(alive[holder], db.IsAlive(holder));
    }
    if (alive[holder]) {
      names.insert(row[0].text());
    } else {
      HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_lease WHERE name = ?", {row[0]}));
    }
  }
  return names;
}

void Leases::Release(const std::string& name, int64_t epoch) {
  const absl::Status status = RunLeaseStatement([&](Connection& db) {
    return db.RunNow("DELETE FROM headrace_lease WHERE name = ? AND writer_id = ? AND epoch = ?",
                     {name, catalog_.id(), epoch});
  });
  const MutexLock lock(mutex_);
  if (const auto it = held_.find(name); it != held_.end() && it->second.expired()) held_.erase(it);
  if (!status.ok()) unreleased_.emplace_back(name, epoch);
}

void Leases::RenewIfDue() {
  const auto renew = [this](Connection& db) {
    const std::string now = DatabaseClock(db);
    return db.RunNow(absl::StrCat("UPDATE headrace_lease SET expires_at = ? + ", now,
                                  " WHERE writer_id = ? AND expires_at > ", now),
                     {absl::ToInt64Microseconds(time_), catalog_.id()});
  };
  MutexLock lock(mutex_);
  const bool holds_any = !held_.empty();
  const auto unreleased = std::exchange(unreleased_, {});
  lock.Unlock();
  const absl::Time now = SteadyNow();
  if (holds_any && now - renewed_ < time_ / 4) {
    UseOwnConnection(PingDatabase).IgnoreError();
  } else if (holds_any && RunLeaseStatement(renew).ok()) {  // If it fails, the next round tries again.
    renewed_ = now;
  }
  for (const auto& [name, epoch] : unreleased) Release(name, epoch);
}

absl::Status Leases::RunLeaseStatement(const std::function<absl::Status(Connection&)>& statement) {
  if (catalog_.dialect() == Dialect::kSqlite) return catalog_.Write(statement);
  return UseOwnConnection(statement);
}

absl::Status Leases::UseOwnConnection(const std::function<absl::Status(Connection&)>& use) {
  const MutexLock lock(connection_mutex_);
  if (connection_) {
    absl::Status status = use(*connection_);
    if (!connection_->is_unusable()) return status;
    connection_.reset();
  }
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Connection> db, catalog_.Connect());
  HEADRACE_RETURN_IF_ERROR(db->TakeLivenessLock(catalog_.id()));
  connection_ = std::move(db);
  return use(*connection_);
}

}  // namespace headrace::lake
