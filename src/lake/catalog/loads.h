// What makes loads happen exactly once: labels and prepared loads, and see positions.h. DuckLake has none
// of these.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "headrace/load.h"
#include "headrace/sink.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/data_file.h"
#include "lake/catalog/label_log.h"

namespace headrace::lake {

// A load whose files are complete and durable.
struct StagedLoad {
  Receipt receipt;
  std::string fingerprint;
  std::optional<PositionMove> position;
  bool keep_label = false;
  bool replace = false;
  std::string staging_id;
  std::string table_columns;  // The signature of the columns that its files were written for.
  std::vector<DataFile> files;
  bool is_partial = false;     // As in Version.
  std::string transaction_id;  // Shared by the loads of a transaction of several tables. Otherwise empty.
  std::string user;
  std::string source;
};

// These need Headrace's own tables. Labels and prepared loads that have expired count as absent.

// The labels that have committed or are prepared, by their index in `labels`.
absl::StatusOr<std::map<size_t, LoadState>> FindLabels(Connection& db, LabelLog& log, int64_t table_id,
                                                       std::span<const std::string_view> labels);
absl::StatusOr<LoadState> FindLabel(Connection& db, LabelLog& log, int64_t table_id, std::string_view label);
// The ids of the tables in which FindLabels would find any of these, and perhaps of a few others.
absl::StatusOr<std::set<int64_t>> TablesThatMayHave(Connection& db, LabelLog& log,
                                                    std::span<const std::string_view> labels);

absl::Status StorePrepared(Connection& db, int64_t table_id, const StagedLoad& load, absl::Time expires);

// Unset if there is none.
absl::StatusOr<std::optional<StagedLoad>> FindPrepared(Connection& db, int64_t table_id,
                                                       const std::string& label);
absl::Status ForgetPrepared(Connection& db, int64_t table_id, const std::string& label);

// The ids of the tables of a prepared transaction.
absl::StatusOr<std::vector<int64_t>> TablesOfTransaction(Connection& db, const std::string& transaction_id);

// A prepared load can be found by its attempt id, also once it has committed, until `expires`.
absl::Status NoteCommittedAttempts(Connection& db, int64_t table_id, std::span<const LabelEntry> loads,
                                   absl::Time expires);
// The id of a table, and the label. Unset if there is none.
absl::StatusOr<std::optional<std::pair<int64_t, std::string>>> FindAttempt(Connection& db, uint64_t attempt);

// The table's prepared loads, ordered by label.
absl::StatusOr<std::vector<LoadState>> ListPrepared(Connection& db, int64_t table_id);

// Removes the prepared loads that have expired, and returns the staging ids of the rest and of the versions
// that wait, in all tables.
absl::StatusOr<std::set<std::string>> ExpirePrepared(Connection& db);

}  // namespace headrace::lake
