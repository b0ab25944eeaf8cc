// Keeps loads from waiting for each other inside the database, where each would hold a scan thread.
#pragma once

#include <map>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "headrace/load.h"

namespace headrace::adbc {

// A readers-writer lock for each table. Loads that only append share it. A load that creates, alters or
// empties the table holds it alone, and new loads queue while such a one waits. When the last holder leaves,
// every waiter is woken to call Take again. Thread-safe.
class TableLocks {
 public:
  class Lock {
   public:
    Lock(TableLocks& owner, std::string table) : owner_(owner), table_(std::move(table)) {}
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    // Takes the lock, or makes a shared one exclusive. If it cannot, it gives up what it holds and returns
    // Blocked(), because two loads that each kept a share while they waited would deadlock.
    absl::Status Take(bool exclusive, const std::stop_token& stop, const Waker& waker);

   private:
    TableLocks& owner_;
    const std::string table_;
    bool held_ = false;
  };

 private:
  struct Waiter {
    std::stop_token stop;
    Waker waker;
    bool exclusive;
  };
  struct Entry {
    int holders = 0;
    bool exclusive = false;
    std::vector<Waiter> waiting;
  };

  Mutex mutex_;
  std::map<std::string, Entry> tables_ ABSL_GUARDED_BY(mutex_);  // Only those that have holders.
};

}  // namespace headrace::adbc
