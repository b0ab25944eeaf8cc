// The columns of tables, as they are now.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/cache.h"
#include "base/mutex.h"
#include "headrace/ingest.h"
#include "http/fiber.h"
#include "http/shape.h"

namespace headrace::http {

// How LoadSpec::table spells a table of a database.
absl::StatusOr<std::string> TableNameOf(std::string_view db, std::string_view table);

// No timer makes a cached description safe: another process may swap two columns at any moment, and CSV goes
// by position. So every request asks the sink after it has arrived. Those that arrive while a question is
// under way share the next one, and what was worked out from an answer is kept while the answer stays the
// same. Thread-safe.
class Tables {
 public:
  Tables(Ingest& ingest, size_t cache_bytes) : ingest_(ingest), known_(cache_bytes) {}
  // Waits for the questions that are under way, whose answers come to this object.
  ~Tables();

  Async<TablePtr> Describe(Fiber& fiber, const std::string& name, absl::Time deadline);

  // Fails if the table is no longer as described.
  Step CheckUnchanged(Fiber& fiber, const Table& table, absl::Time deadline);

 private:
  using Waiter = std::function<void(absl::StatusOr<TablePtr>)>;

  void Ask(const std::string& name, std::vector<Waiter> waiters);
  absl::StatusOr<TablePtr> Learn(const std::string& name, absl::StatusOr<TableSchema> answer);

  Ingest& ingest_;
  Cache<std::string, TablePtr> known_;
  Mutex mutex_;
  CondVar all_answered_;
  // For each table that is being asked about, those who wait for the next question.
  std::map<std::string, std::vector<Waiter>> next_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::http
