// Keeps loads apart that DuckDB would let conflict, or let both succeed with a wrong result. Two that replace
// an empty table, for one, would each delete nothing.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <stop_token>
#include <string>

namespace headrace::duck {

// Thread-safe. Those who ask for a table get it in the order of their asking.
class TableLocks {
  struct Request {
    std::string table;
    bool is_exclusive = false;
  };

 public:
  class Lock {
   public:
    // Waits. Throws if `stop` is requested first.
    Lock(TableLocks& locks, const std::string& table, bool is_exclusive, const std::stop_token& stop);
    ~Lock() { Release(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    void Release();

    TableLocks& locks_;
    std::list<Request>::iterator request_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable_any released_;
  std::list<Request> requests_;  // Granted or waiting, oldest first. There is at most one for each open load.
};

}  // namespace headrace::duck
