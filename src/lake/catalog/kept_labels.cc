#include "lake/catalog/kept_labels.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/status.h"
#include "lake/catalog/format.h"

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
absl::StatusOr<bool> MayHaveKeptLabels(Connection& db, int64_t table_id, size_t count) {
  if (count == 0) return false;
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return false;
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
  std::multimap<std::string_view, size_t> places;
  for (size_t i = 0; i < labels.size(); ++i) places.emplace(labels[i], i);
  return SearchInSteps(labels, [&](const std::string& list, std::vector<Cell> cells) {
    cells.push_back(Cell::Integer(table_id));
    return db.Each(
        "SELECT label, fingerprint, row_count, byte_count, attempt, snapshot_id "
        "FROM headrace_kept_label WHERE label IN " +
            list + " AND table_id = ?",
        cells, [&](Cells row) {
          const LabelEntry entry = {row[0].bytes, row[1].bytes, static_cast<uint64_t>(row[2].integer),
                                    static_cast<uint64_t>(row[3].integer),
                                    static_cast<uint64_t>(row[4].integer)};
          for (auto [place, end] = places.equal_range(entry.label); place != end; ++place)
            found.emplace(place->second, entry.StateAt(row[5].integer));
          return true;
        });
  });
}

absl::Status FindTablesKeeping(Connection& db, std::span<const std::string_view> labels,
                               std::set<int64_t>& ids) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const bool has_any, db.Any("SELECT 1 FROM headrace_kept_label LIMIT 1", {}));
  if (!has_any) return absl::OkStatus();
  return SearchInSteps(labels, [&](const std::string& list, const std::vector<Cell>& cells) {
    return db.Each("SELECT table_id FROM headrace_kept_label WHERE label IN " + list, cells, [&](Cells row) {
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
  return db.Run("DELETE FROM headrace_kept_label WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
