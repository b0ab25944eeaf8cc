// The catalog's part in a flush and a compaction.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lake/catalog/files.h"
#include "lake/catalog/obstruction.h"
#include "lake/write/staging.h"

namespace headrace::lake {

// What the rewrite was made from has changed. Nothing was committed, and planning again may help.
absl::Status Overtaken();

// What the steps of one flush, compaction or repair share.
struct Maintenance {
  // As the functions of obstruction.h.
  absl::Status WaitForReaders() const;
  absl::Status Retry(bool restates, const std::function<absl::Status()>& attempt) const;
  // Whether the work has failed only because it restates history.
  bool IsReadersFault(const absl::Status& status) const;

  // Keeps this process from publishing to the table, if it has a key, until the result is dropped.
  std::shared_ptr<void> TakeTurn(const Table& table) const;

  Store& store;
  RewriteOptions options;
  Timeouts timeouts;
};

// Runs a transaction that may publish files of `staging`. Whatever the result, that is dealt with.
absl::Status CommitStaged(const std::string& table_folder, Staging& staging, const Catalog::Body& body);

// Runs `body`, moves `files` to the table's folder, and commits. As CommitStaged, except that it may be
// Obstructed, and can then be tried again.
absl::Status CommitRewrite(const Table& table, Staging& staging, const std::vector<DataFile>& files,
                           bool restates, const std::function<absl::Status(Connection&, NewSnapshot&)>& body);

// Lists files from one WriteSorted, and returns the id of the first. The others follow it. Files without the
// snapshot column begin at `begin_snapshot`, and those without the row id column count from `first_row_id`.
absl::StatusOr<int64_t> ListRewritten(Connection& db, NewSnapshot& snapshot, const Table& table,
                                      const std::vector<DataFile>& files, int64_t begin_snapshot,
                                      int64_t first_row_id);

absl::Status AddFileBytes(Connection& db, const Table& table, int64_t bytes);

// Repeats `work` while it is Overtaken, a few times at most.
absl::Status RetryIfOvertaken(const std::function<absl::Status()>& work);

}  // namespace headrace::lake
