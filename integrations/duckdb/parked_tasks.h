// Joins Headrace's wakers to DuckDB's scheduler.
#pragma once

#include <atomic>
#include <duckdb/parallel/interrupt.hpp>
#include <functional>
#include <memory>
#include <thread>

#include "headrace/load.h"

namespace headrace::duck {

// The tasks of one query that wait for Headrace. A parked task holds no thread. Thread-safe.
//
// A waker cannot resume its task directly. It may run early, twice or not at all, while DuckDB must be told
// exactly once, and spins until the task has left its thread. So a waker only marks the task, and a thread of
// this class resumes it. That thread also resumes all tasks after Ctrl-C, which DuckDB notices only in
// running ones.
class ParkedTasks {
 public:
  // `interrupted` is that of the query's ClientContext, which must outlive this object, as this must the
  // query's tasks. If `watch` is set, the thread calls it at least every 50 ms.
  explicit ParkedTasks(const std::atomic<bool>& interrupted, std::function<void()> watch = {});

  // Returns false if `attempt` was blocked. The operator must then answer BLOCKED, and DuckDB repeats its
  // call later. Throws any other error.
  bool TryOrPark(const duckdb::InterruptState& task,
                 const std::function<absl::Status(const Waker&)>& attempt);

 private:
  struct Shared;

  const std::shared_ptr<Shared> shared_;  // Wakers may outlive this object.
  std::jthread resumer_;
};

}  // namespace headrace::duck
