// Publishing rows as they commit, in place of storing a version and publishing that later.
//
// A transaction of several tables does this, to be visible in all of them in one snapshot. So does a load
// whose publish could refuse it, since a version must never fail for its data. The rows come after every
// version that had committed when the commit began, because those are published first.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lake/keys/open_lake.h"
#include "lake/keys/publication.h"

namespace headrace::lake {

// For a commit that adds columns: a conflict if versions wait. They know nothing of those columns, so
// publishing them afterwards would undo its values.
absl::Status CheckNoVersionWaits(Connection& db, int64_t table_id);

// The rows for one table with a primary key.
struct KeyedChange {
  std::optional<int64_t> table_id;  // Unset if the commit creates `new_table`.
  TableName name;
  const Version* version = nullptr;
  const Columns* grown_columns = nullptr;  // All of the table's, if the commit adds some.
  const Table* new_table = nullptr;
};

// One attempt, during which its caller has the turns of the tables.
class CommitPublish {
 public:
  // Prepares the changes, and calls `commit`, which must apply one edit that has them all. Does so again
  // while other processes change the tables in between. Turns are taken in the order of the tables' ids, so
  // two commits never wait for each other.
  using Commit = std::function<absl::StatusOr<AppliedEdit>(CommitPublish&)>;
  static absl::Status Run(OpenLake& store, std::span<const KeyedChange> changes, const std::stop_token& stop,
                          const Commit& commit);

  // For `commit`. `change` is a place among the changes. The staging is null if that has nothing to publish.
  Staging* staging(size_t change) const;
  absl::Status AddTo(size_t change, TableEdit& edit, Connection& db, int64_t snapshot);

 private:
  CommitPublish(OpenLake& store, std::span<const KeyedChange> changes) : store_(store), changes_(changes) {}

  // The state of each table, once no earlier version of it waits.
  absl::StatusOr<std::vector<std::shared_ptr<KeyState>>> CatchUp() const;
  absl::Status Prepare(const std::stop_token& stop);
  void Finish(const AppliedEdit& applied);

  OpenLake& store_;
  const std::span<const KeyedChange> changes_;
  std::vector<std::unique_ptr<Publication>> publications_;
  bool is_out_of_date_ = false;  // AddTo has found a table changed.
};

}  // namespace headrace::lake
