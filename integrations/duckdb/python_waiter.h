// Notices Ctrl-C in DuckDB's Python package.
#pragma once

#include <atomic>
#include <chrono>
#include <duckdb/main/client_context.hpp>

namespace headrace::duck {

// After Ctrl-C, that package does not interrupt the query. It only stops waiting for it, and the background
// threads would go on and commit. The one trace is that the waiter drops its reference to the query's
// context. Other hosts interrupt properly, and may drop references at any time, so there the waiter never
// leaves. Thread-safe.
class PythonWaiter {
 public:
  // `references_before` is what CountReferences gave before the query began to run.
  PythonWaiter(duckdb::ClientContext& context, long references_before);

  static long CountReferences(duckdb::ClientContext& context);

  bool HasLeft();
  // Until the query is fully under way, a waiter that has left looks like one that is still to come. This
  // waits until that is known, which is usually at once.
  bool HasSurelyLeft();

 private:
  const duckdb::weak_ptr<duckdb::ClientContext> context_;
  const long references_with_waiter_;
  const std::chrono::steady_clock::time_point due_;  // By when it must have come.
  std::atomic<bool> has_come_ = false;
};

}  // namespace headrace::duck
