// Questions about the lake as a whole, for its checks and its upkeep.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// The tables that exist now, by id.
absl::StatusOr<std::map<int64_t, TableName>> ListLiveTables(Connection& db);

// Text that changes whenever the table's files, deletes, sort order or partitioning do. Empty if it has no
// files.
absl::StatusOr<std::string> ReadCompactionMark(Connection& db, int64_t table_id);
// Every setting of the option auto_compact. DuckDB changes those without a snapshot.
absl::StatusOr<Rows> ReadAutoCompactSettings(Connection& db);

// For one table, or for all. Leaves out those that are dropped or have no files.
absl::StatusOr<std::vector<TableStorage>> MeasureStorage(Connection& db, std::optional<int64_t> table_id);

// What the database's own check finds wrong with it.
absl::StatusOr<std::vector<std::string>> FindDamage(Connection& db);

// A data or delete file of any snapshot, with what the catalog says of it.
struct ClaimedFile {
  std::string path;  // From JoinPath.
  int64_t rows = 0;
  int64_t bytes = 0;
  Value footer_bytes;
  bool encrypted = false;
};
absl::StatusOr<std::vector<ClaimedFile>> ListClaimedFiles(Connection& db);

// Rows that wait for their commit or their publish: a staged file, or the packed rows of a version.
struct WaitingRows {
  bool operator==(const WaitingRows&) const = default;

  int64_t table_id = 0;
  std::optional<std::string> prepared_label;
  std::string staging_id;  // Empty for packed rows.
  std::string name;
  int64_t version = 0;
};
absl::StatusOr<std::vector<WaitingRows>> ListWaitingRows(Connection& db);

}  // namespace headrace::lake
