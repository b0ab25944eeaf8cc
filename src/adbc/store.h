// An open database, and what all loads into it share.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "adbc/dialect.h"
#include "adbc/records.h"
#include "adbc/table_locks.h"
#include "base/mutex.h"

namespace headrace::adbc {

// Thread-safe.
class Store {
 public:
  using Work = std::function<absl::Status(Connection&)>;

  static absl::StatusOr<std::shared_ptr<Store>> Open(const AdbcOptions& options);

  // Refuses a name that the database would not keep as it is, and those of the sink's own tables.
  absl::StatusOr<TableName> Locate(const std::string& table) const;

  // Returns a connection on which `first` has succeeded. `first` may run more than once, so it must change
  // nothing: it is retried if an idle connection turns out to be closed, and while SQLite is busy.
  absl::StatusOr<std::unique_ptr<Connection>> Connect(const Work& first);
  // Keeps the connection for reuse. It must not be in a transaction.
  void Recycle(std::unique_ptr<Connection> db);
  absl::Status Read(const Work& work);

  // Deletes the labels that are past their retention, if that has not been done lately.
  void ExpireLabelsIfDue(Connection& db);

  AdbcDatabase* database() const { return database_->get(); }
  const Dialect& dialect() const { return *dialect_; }
  const Records& records() const { return *records_; }
  TableLocks& locks() { return locks_; }
  int max_open_loads() const { return dialect_->traits.one_writer ? 1 : max_open_loads_; }

 private:
  explicit Store(const AdbcOptions& options);
  std::unique_ptr<Connection> TakeIdle();
  absl::StatusOr<std::unique_ptr<Connection>> TryConnect(const Work& first);

  const int max_open_loads_;
  const absl::Duration busy_timeout_;
  const absl::Duration label_retention_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<Dialect> dialect_;
  std::optional<Records> records_;
  TableLocks locks_;
  std::atomic<int64_t> next_expiry_ = 0;  // In seconds since 1970.
  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::adbc
