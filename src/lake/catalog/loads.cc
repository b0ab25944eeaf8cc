#include "lake/catalog/loads.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {
namespace {

int64_t Now() { return absl::ToUnixMicros(WallNow()); }

// The columns of headrace_prepared. We select them all, since a catalog of format version 1 lacks the last
// six.
enum PreparedColumn {
  kLabel = 1,
  kFingerprint,
  kRowCount,
  kByteCount,
  kExpiresAt,
  kStagingId,
  kTableColumns,
  kReplaces,
  kPositionName,
  kPositionExpected,
  kPositionValue,
  kAttempt,
  kKeepLabel,
  kIsPartial,
  kTransactionId,
  kUserName,
  kSource,
};

LoadState StateOfPrepared(const Row& row) {
  LoadState state = {.phase = LoadState::Phase::kPrepared,
                     .receipt = {.label = row[kLabel].text(),
                                 .rows = static_cast<uint64_t>(row[kRowCount].integer()),
                                 .bytes = static_cast<uint64_t>(row[kByteCount].integer())},
                     .fingerprint = row[kFingerprint].text()};
  if (row.size() > kAttempt) state.receipt.attempt = row[kAttempt].integer();
  if (row.size() > kUserName) state.user = row[kUserName].text();
  if (const int64_t expires = row[kExpiresAt].integer();
      expires != absl::ToUnixMicros(absl::InfiniteFuture()))
    state.expires = absl::FromUnixMicros(expires);
  return state;
}

// The load's row of headrace_prepared, or none.
absl::StatusOr<Rows> SelectPrepared(Connection& db, int64_t table_id, const std::string& label) {
  return db.Query("SELECT * FROM headrace_prepared WHERE table_id = ? AND label = ? AND expires_at > ?",
                  {table_id, label, Now()});
}

absl::Status DeletePreparedFiles(Connection& db, const Value& staging_id) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_prepared_file WHERE staging_id = ?", {staging_id}));
  return db.Run("DELETE FROM headrace_prepared_stats WHERE staging_id = ?", {staging_id});
}

absl::Status DeleteExpiredPrepared(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows expired,
      db.Query("DELETE FROM headrace_prepared WHERE expires_at <= ? RETURNING staging_id", {Now()}));
  for (const Row& row : expired) HEADRACE_RETURN_IF_ERROR(DeletePreparedFiles(db, row[0]));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DataFile>> ReadPreparedFiles(Connection& db, const std::string& staging_id) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT name, row_count, byte_count, footer_size, file_index, sorted_by "
                                     "FROM headrace_prepared_file WHERE staging_id = ? ORDER BY file_index",
                                     {staging_id}));
  std::vector<DataFile> files;
  for (const Row& row : rows) {
    files.push_back({row[0].text(), row[1].integer(), row[2].integer(), row[3].integer(), {}, row[5].text()});
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows columns,
        db.Query("SELECT column_id, byte_count, value_count, null_count, min_value, max_value, contains_nan "
                 "FROM headrace_prepared_stats WHERE staging_id = ? AND file_index = ? ORDER BY column_id",
                 {staging_id, row[4]}));
    for (const Row& c : columns) {
      files.back().columns.push_back({c[0].integer(), c[1].integer(), c[2].integer(), c[3].integer(),
                                      c[4].optional_text(), c[5].optional_text(),
                                      c[6].is_null() ? std::nullopt : std::optional(c[6].integer() != 0)});
    }
  }
  return files;
}

}  // namespace

absl::StatusOr<std::map<size_t, LoadState>> FindLabels(Connection& db, LabelLog& log, int64_t table_id,
                                                       std::span<const std::string_view> labels) {
  HEADRACE_ASSIGN_OR_RETURN(auto found, log.Find(db, table_id, labels));
  HEADRACE_ASSIGN_OR_RETURN(const bool any_prepared,
                            db.Any("SELECT 1 FROM headrace_prepared WHERE table_id = ? LIMIT 1", {table_id}));
  for (size_t i = 0; any_prepared && i < labels.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, SelectPrepared(db, table_id, std::string(labels[i])));
    if (!rows.empty()) found.emplace(i, StateOfPrepared(rows[0]));
  }
  return found;
}

absl::StatusOr<LoadState> FindLabel(Connection& db, LabelLog& log, int64_t table_id, std::string_view label) {
  HEADRACE_ASSIGN_OR_RETURN(auto found, FindLabels(db, log, table_id, {&label, 1}));
  return std::move(found[0]);
}

absl::StatusOr<std::set<int64_t>> TablesThatMayHave(Connection& db, LabelLog& log,
                                                    std::span<const std::string_view> labels) {
  HEADRACE_ASSIGN_OR_RETURN(std::set<int64_t> ids, log.TablesThatMayHave(db, labels));
  // Few loads are prepared at any one time.
  HEADRACE_RETURN_IF_ERROR(db.Each("SELECT table_id, label FROM headrace_prepared", {}, [&](Cells row) {
    if (std::ranges::count(labels, row[1].bytes) > 0) ids.insert(row[0].integer);
    return true;
  }));
  return ids;
}

absl::Status StorePrepared(Connection& db, int64_t table_id, const StagedLoad& load, absl::Time expires) {
  HEADRACE_RETURN_IF_ERROR(DeleteExpiredPrepared(db));
  const std::optional<PositionMove>& move = load.position;
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO headrace_prepared VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
             {table_id, load.receipt.label, load.fingerprint, load.receipt.rows, load.receipt.bytes,
              absl::ToUnixMicros(expires), load.staging_id, load.table_columns, load.replace,
              move ? Value(move->name) : Value(), move ? Value(move->expected) : Value(),
              move ? Value(move->value) : Value(), load.receipt.attempt, load.keep_label, load.is_partial,
              load.transaction_id, load.user, load.source}));
  for (size_t i = 0; i < load.files.size(); ++i) {
    const DataFile& file = load.files[i];
    HEADRACE_RETURN_IF_ERROR(
        db.Run("INSERT INTO headrace_prepared_file VALUES (?, ?, ?, ?, ?, ?, ?)",
               {load.staging_id, i, file.name, file.rows, file.bytes, file.footer_bytes, file.sorted_by}));
    for (const ColumnStats& c : file.columns) {
      HEADRACE_RETURN_IF_ERROR(
          db.Run("INSERT INTO headrace_prepared_stats VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {load.staging_id, i, c.column_id, c.bytes, c.values, c.nulls, c.min, c.max, c.has_nan}));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<StagedLoad>> FindPrepared(Connection& db, int64_t table_id,
                                                       const std::string& label) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, SelectPrepared(db, table_id, label));
  if (rows.empty()) return std::nullopt;
  const Row& row = rows[0];
  const LoadState state = StateOfPrepared(row);
  StagedLoad load = {.receipt = state.receipt,
                     .fingerprint = state.fingerprint,
                     .keep_label = row.size() > kKeepLabel && row[kKeepLabel].integer() != 0,
                     .replace = row[kReplaces].integer() != 0,
                     .staging_id = row[kStagingId].text(),
                     .table_columns = row[kTableColumns].text()};
  if (row.size() > kSource) {
    load.is_partial = row[kIsPartial].integer() != 0;
    load.transaction_id = row[kTransactionId].text();
    load.user = state.user;
    load.source = row[kSource].text();
  }
  if (!row[kPositionName].is_null())
    load.position = {row[kPositionName].text(), row[kPositionExpected].optional_text(),
                     row[kPositionValue].text()};
  HEADRACE_ASSIGN_OR_RETURN(load.files, ReadPreparedFiles(db, load.staging_id));
  return load;
}

absl::Status ForgetPrepared(Connection& db, int64_t table_id, const std::string& label) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("DELETE FROM headrace_prepared WHERE table_id = ? AND label = ? RETURNING staging_id",
               {table_id, label}));
  return rows.empty() ? absl::OkStatus() : DeletePreparedFiles(db, rows[0][0]);
}

absl::StatusOr<std::vector<int64_t>> TablesOfTransaction(Connection& db, const std::string& transaction_id) {
  return db.Numbers("SELECT table_id FROM headrace_prepared WHERE transaction_id = ?", {transaction_id});
}

absl::Status NoteCommittedAttempts(Connection& db, int64_t table_id, std::span<const LabelEntry> loads,
                                   absl::Time expires) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_committed_attempt WHERE expires_at <= ?", {Now()}));
  for (const LabelEntry& load : loads) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run("INSERT INTO headrace_committed_attempt VALUES (?, ?, ?, ?)",
               {load.attempt, table_id, std::string(load.label), absl::ToUnixMicros(expires)}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::pair<int64_t, std::string>>> FindAttempt(Connection& db, uint64_t attempt) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return std::nullopt;
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT table_id, label FROM headrace_prepared WHERE attempt = ?1 UNION ALL "
                                "SELECT table_id, label FROM headrace_committed_attempt WHERE attempt = ?1",
                                {attempt}));
  if (rows.empty()) return std::nullopt;
  return std::pair(rows[0][0].integer(), rows[0][1].text());
}

absl::StatusOr<std::vector<LoadState>> ListPrepared(Connection& db, int64_t table_id) {
  return db.List("SELECT * FROM headrace_prepared WHERE table_id = ? AND expires_at > ? ORDER BY label",
                 {table_id, Now()}, StateOfPrepared);
}

absl::StatusOr<std::set<std::string>> ExpirePrepared(Connection& db) {
  HEADRACE_RETURN_IF_ERROR(DeleteExpiredPrepared(db));
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(
          "SELECT staging_id FROM headrace_prepared UNION ALL SELECT staging_id FROM headrace_version_file"));
  std::set<std::string> ids;
  for (const Row& row : rows) ids.insert(row[0].text());
  return ids;
}

}  // namespace headrace::lake
