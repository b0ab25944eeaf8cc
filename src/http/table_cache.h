// The columns of tables, as they are now.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/cache.h"
#include "base/mutex.h"
#include "headrace/ingest.h"
#include "http/fiber.h"
#include "http/table_info.h"

namespace headrace::http {

// How LoadSpec::table spells a table of a database.
absl::StatusOr<std::string> TableNameOf(std::string_view db, std::string_view table);

// Every request asks the sink for its table's columns after it has arrived. No expiry time would be safe:
// another process may swap two columns at any moment, and CSV goes by position. Two things keep that cheap.
// Requests that arrive while a Describe is under way share the next one. And while the answer stays the same,
// its TableInfo is reused. Thread-safe.
class TableCache {
 public:
  TableCache(Ingest& ingest, size_t cache_bytes) : ingest_(ingest), known_(cache_bytes) {}
  // Waits for the Describe calls under way, since their callbacks use this object.
  ~TableCache();

  Async<TableInfoPtr> Describe(Fiber& fiber, const std::string& name, absl::Time deadline);

  // Fails if the table is no longer as described. A load that may add columns lets others add them too.
  Step CheckUnchanged(Fiber& fiber, const TableInfo& table, bool may_grow, absl::Time deadline);

 private:
  using Waiter = std::function<void(absl::StatusOr<TableInfoPtr>)>;

  void Ask(const std::string& name, std::vector<Waiter> waiters);
  absl::StatusOr<TableInfoPtr> Learn(const std::string& name, absl::StatusOr<TableSchema> answer);

  Ingest& ingest_;
  Cache<std::string, TableInfoPtr> known_;
  Mutex mutex_;
  CondVar all_answered_;
  // Has an entry for each table with a Describe under way: the requests that wait for the next one.
  std::map<std::string, std::vector<Waiter>> next_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::http
