#include "lake/catalog/kept_labels.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/status.h"
#include "lake/catalog/format.h"
#include "lake/catalog/lineage.h"

namespace headrace::lake {
namespace {

// Labels are looked up by statements of two sizes, filled up with NULLs, so that the database prepares only
// those two.
constexpr size_t kFewLabels = 4;
constexpr size_t kManyLabels = 64;

// Calls `search` with some of the labels at a time, and the SQL for a list of that many parameters.
absl::Status SearchInSteps(std::span<const std::string_view> labels,
                           absl::FunctionRef<absl::Status(const std::string&, std::vector<Cell>)> search) {
  const size_t step = labels.size() <= kFewLabels ? kFewLabels : kManyLabels;
  const std::string list = ParameterList(step);
  for (size_t first = 0; first < labels.size(); first += step) {
    std::vector<Cell> cells(step);
    for (size_t i = 0; i < step && first + i < labels.size(); ++i) cells[i] = Cell::Text(labels[first + i]);
    HEADRACE_RETURN_IF_ERROR(search(list, std::move(cells)));
  }
  return absl::OkStatus();
}

// False if a search for `count` labels is sure to find nothing.
absl::StatusOr<bool> MayHaveKeptLabels(Connection& db, int64_t table_id, size_t count, Kept kind) {
  if (count == 0) return false;
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return false;
  return db.Any("SELECT 1 FROM headrace_kept_label WHERE table_id = ? AND is_part = ? LIMIT 1",
                {table_id, kind == Kept::kPart});
}

}  // namespace

absl::Status StoreKeptLabel(Connection& db, int64_t table_id, int64_t snapshot, const LabelEntry& entry,
                            Kept kind) {
  return db.Run("INSERT INTO headrace_kept_label VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                {table_id, std::string(entry.label), std::string(entry.fingerprint), entry.rows, entry.bytes,
                 entry.attempt, snapshot, kind == Kept::kPart});
}

absl::Status FindKeptLabels(Connection& db, int64_t table_id, std::span<const std::string_view> labels,
                            std::map<size_t, LoadState>& found, Kept kind) {
  HEADRACE_ASSIGN_OR_RETURN(const bool may_have,
                            MayHaveKeptLabels(db, table_id, labels.size() - found.size(), kind));
  if (!may_have) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const Lineage lineage, Lineage::Read(db, table_id));
  std::map<std::string, LoadState, std::less<>> stored;
  HEADRACE_RETURN_IF_ERROR(SearchInSteps(labels, [&](const std::string& list, std::vector<Cell> cells) {
    cells.insert(cells.end(), {Cell::Integer(table_id), Cell::Integer(kind == Kept::kPart ? 1 : 0)});
    return db.Each(
        "SELECT label, fingerprint, row_count, byte_count, attempt, snapshot_id "
        "FROM headrace_kept_label WHERE label IN " +
            list + " AND table_id = ? AND is_part = ?",
        cells, [&](Cells row) {
          const LabelEntry entry = {row[0].bytes, row[1].bytes, static_cast<uint64_t>(row[2].integer),
                                    static_cast<uint64_t>(row[3].integer),
                                    static_cast<uint64_t>(row[4].integer)};
          if (lineage.Has(row[5].integer)) stored.emplace(entry.label, entry.StateAt(row[5].integer));
          return true;
        });
  }));
  for (size_t i = 0; i < labels.size(); ++i) {
    if (const auto state = stored.find(labels[i]); state != stored.end()) found.emplace(i, state->second);
  }
  return absl::OkStatus();
}

absl::Status FindTablesKeeping(Connection& db, std::span<const std::string_view> labels,
                               std::set<int64_t>& ids) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const bool has_any, db.Any("SELECT 1 FROM headrace_kept_label LIMIT 1", {}));
  if (!has_any) return absl::OkStatus();
  return SearchInSteps(labels, [&](const std::string& list, const std::vector<Cell>& cells) {
    return db.Each("SELECT table_id FROM headrace_kept_label WHERE is_part = 0 AND label IN " + list, cells,
                   [&](Cells row) {
                     ids.insert(row[0].integer);
                     return true;
                   });
  });
}

absl::Status NoteKeptLabelsVisible(Connection& db, int64_t table_id, int64_t version, int64_t snapshot) {
  return db.Run("UPDATE headrace_kept_label SET snapshot_id = ? WHERE table_id = ? AND snapshot_id = ?",
                {snapshot, table_id, -version});
}

absl::Status ForgetKeptLabels(Connection& db, int64_t table_id) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_restore WHERE table_id = ?", {table_id}));
  return db.Run("DELETE FROM headrace_kept_label WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
