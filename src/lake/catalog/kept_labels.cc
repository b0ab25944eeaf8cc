#include "lake/catalog/kept_labels.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/status.h"

namespace headrace::lake {
namespace {

// Labels are looked up by statements of two sizes, filled up with repeats, so that the database prepares only
// those two.
constexpr size_t kFewLabels = 4;
constexpr size_t kManyLabels = 256;

// False if a search for `count` labels is sure to find nothing.
absl::StatusOr<bool> MayHaveKeptLabels(Connection& db, int64_t table_id, size_t count) {
  if (count == 0) return false;
  // A reader may see a catalog of format version 1. A writer has migrated it.
  if (db.write_id.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, db.HasTable("headrace_kept_label"));
    if (!is_migrated) return false;
  }
  if (count <= kFewLabels) return true;  // To ask would take as long as the search.
  return db.Any("SELECT 1 FROM headrace_kept_label WHERE table_id = ? LIMIT 1", {table_id});
}

}  // namespace

absl::Status StoreKeptLabel(Connection& db, int64_t table_id, int64_t snapshot, const LabelEntry& entry) {
  return db.Run("INSERT INTO headrace_kept_label VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                {table_id, std::string(entry.label), std::string(entry.fingerprint), entry.rows, entry.bytes,
                 entry.attempt, snapshot});
}

absl::Status FindKeptLabels(Connection& db, int64_t table_id, std::span<const std::string_view> labels,
                            std::map<size_t, LoadState>& found) {
  HEADRACE_ASSIGN_OR_RETURN(const bool may_have,
                            MayHaveKeptLabels(db, table_id, labels.size() - found.size()));
  if (!may_have) return absl::OkStatus();

  const size_t step = labels.size() <= kFewLabels ? kFewLabels : kManyLabels;
  std::string sql =
      "SELECT label, fingerprint, row_count, byte_count, attempt, snapshot_id FROM headrace_kept_label "
      "WHERE table_id = ? AND label IN (?";
  for (size_t i = 1; i < step; ++i) sql += ", ?";
  sql += ")";
  for (size_t first = 0; first < labels.size(); first += step) {
    const size_t end = std::min(first + step, labels.size());
    std::vector<Cell> cells = {Cell::Integer(table_id)};
    for (size_t i = first; i < first + step; ++i) cells.push_back(Cell::Text(labels[std::min(i, end - 1)]));
    HEADRACE_RETURN_IF_ERROR(db.Each(sql, cells, [&](Cells row) {
      const LabelEntry entry = {row[0].bytes, row[1].bytes, static_cast<uint64_t>(row[2].integer),
                                static_cast<uint64_t>(row[3].integer), static_cast<uint64_t>(row[4].integer)};
      for (size_t i = first; i < end; ++i) {
        if (labels[i] == entry.label) found.emplace(i, entry.StateAt(row[5].integer));
      }
      return true;
    }));
  }
  return absl::OkStatus();
}

absl::Status NoteKeptLabelsVisible(Connection& db, int64_t table_id, int64_t version, int64_t snapshot) {
  return db.Run("UPDATE headrace_kept_label SET snapshot_id = ? WHERE table_id = ? AND snapshot_id = ?",
                {snapshot, table_id, -version});
}

absl::Status ForgetKeptLabels(Connection& db, int64_t table_id) {
  return db.Run("DELETE FROM headrace_kept_label WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
