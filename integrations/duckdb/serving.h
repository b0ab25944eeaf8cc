// A running DuckDB as a Headrace server.
#pragma once

#include <duckdb/main/client_context.hpp>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "headrace/pull.h"
#include "headrace/server.h"
#include "insert.h"

namespace headrace::duck {

// It loads into the default database of the connection that made it. Each open load has one of its threads,
// on which the load's statements run. Its destructor fails the open loads, and waits for their rollbacks.
class Serving {
 public:
  // Listens when it returns. Errors are thrown. `options.memory_bytes` covers the rows that tasks have
  // claimed.
  Serving(duckdb::ClientContext& context, ServerOptions options);
  ~Serving() { server_->Stop().IgnoreError(); }
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;

  Server& server() { return *server_; }

 private:
  void InsertUntilStopped(const std::stop_token& stop);

  Destination destination_;
  const std::shared_ptr<PullSink> sink_;
  std::atomic<int64_t> next_expiry_ = 0;  // In seconds since 1970.
  std::unique_ptr<Server> server_;
  std::vector<std::jthread> threads_;
};

}  // namespace headrace::duck
