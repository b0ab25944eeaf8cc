// Keeps loads from waiting for each other inside the database, where each would hold a scan thread.
#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "headrace/load.h"

namespace headrace::adbc {

// Loads that only append share a table. One that creates, alters or empties it has it alone, and goes before
// those that come while it waits. Thread-safe.
class TableLocks {
 public:
  class Lock {
   public:
    Lock(TableLocks& owner, std::string table) : owner_(owner), table_(std::move(table)) {}
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    // Takes the lock, or makes a shared one exclusive. Otherwise gives up what it holds, and returns
    // Blocked(): two loads that each waited for the other's share would never end.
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
