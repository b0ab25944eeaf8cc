// What flushes, compactions and repairs have in common: they move rows without changing any, and give way to
// other programs.
#pragma once

#include <functional>

#include "lake/catalog/obstruction.h"
#include "lake/edit/apply.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

struct Maintenance {
  // Waits until no other program is reading the catalog. Obstructed if that takes longer than the timeout.
  absl::Status WaitForReaders() const;
  // Whether other programs' readers obstructed the work, so that a way which does not restate history may
  // succeed.
  bool IsObstructedByReaders(const absl::Status& status) const;

  // Commits the edit that `fill` makes of the table, as a Planner would. A conflict if the table has been
  // replaced or has other columns or partitions. While other programs obstruct it, it tries again. For a
  // table with a key, each try keeps this process from publishing, and begins with `before_try`, which may be
  // empty.
  using Filler = std::function<absl::Status(Connection& db, int64_t snapshot, TableEdit& edit)>;
  absl::Status Commit(const Table& table, Staging& staging, bool restates, const Filler& fill,
                      const std::function<absl::Status()>& before_try = {}) const;

  OpenLake& store;
  RewriteOptions options;
  Timeouts timeouts;
};

}  // namespace headrace::lake
