// One load as one transaction of DuckDB.
#pragma once

#include <duckdb/main/database.hpp>
#include <memory>
#include <mutex>
#include <string>

#include "headrace/pull.h"
#include "incoming_rows.h"
#include "table_locks.h"

namespace headrace::duck {

// What the loads of one server share. Thread-safe.
struct Destination {
  const duckdb::shared_ptr<duckdb::DatabaseInstance> instance;
  const std::string catalog;
  ClaimedMemory claimed;
  TableLocks table_locks;
  std::mutex schema_mutex;  // Two loads that both created a schema, or recorded a table, would conflict.
};

// Creates or alters the table if it must, runs INSERT ... SELECT, stores the label, commits, and calls
// Finish. The calling thread is one of those that run the statement.
void InsertLoad(Destination& destination, const std::shared_ptr<Incoming>& load);

}  // namespace headrace::duck
