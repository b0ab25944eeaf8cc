#include "lake/catalog/history.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/load_notes.h"
#include "lake/catalog/snapshot.h"

namespace headrace::lake {
namespace {

constexpr int64_t kSnapshotsPerQuery = 1000;

// What a snapshot has done to a table, in DuckLake's words. We add "created" and "renamed".
using ChangeKinds = std::set<std::string, std::less<>>;

// One change notes several kinds, to conflict with other writers. So the most telling one counts.
std::string ActionOf(const ChangeKinds& kinds) {
  const bool deletes = kinds.contains("deleted_from_table") || kinds.contains("inlined_delete");
  const char* const with_new_rows = deletes ? "update" : "insert";
  const std::pair<const char*, const char*> actions[] = {{"dropped_table", "drop"},
                                                         {"created", "create"},
                                                         {"renamed", "rename"},
                                                         {"altered_table", "alter"},
                                                         {"inline_flush", "flush"},
                                                         {"inserted_into_table", with_new_rows},
                                                         {"inlined_insert", with_new_rows},
                                                         {"merge_adjacent", "compact"},
                                                         {"deleted_from_table", "delete"},
                                                         {"rewrite_delete", "compact"},
                                                         {"inlined_delete", "delete"}};
  for (const auto& [kind, action] : actions) {
    if (kinds.contains(kind)) return action;
  }
  return *kinds.begin();  // A word of a later DuckLake.
}

// The names that the lake's tables have had, and the changes that a snapshot does not note by a table's id.
class TablePasts {
 public:
  absl::Status Read(Connection& db) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows names,
        db.Query("SELECT t.table_id, t.begin_snapshot, s.schema_name, t.table_name FROM ducklake_table t "
                 "JOIN ducklake_schema s USING (schema_id) ORDER BY 2"));
    for (const Row& row : names) {
      std::map<int64_t, TableName>& of_table = names_[row[0].integer()];
      changes_[row[1].integer()][row[0].integer()].insert(of_table.empty() ? "created" : "renamed");
      of_table[row[1].integer()] = {row[2].text(), row[3].text()};
    }
    return absl::OkStatus();
  }

  std::set<int64_t> EverNamed(const TableName& wanted) const {
    std::set<int64_t> ids;
    for (const auto& [id, of_table] : names_) {
      for (const auto& [since, name] : of_table) {
        if (absl::EqualsIgnoreCase(name.schema, wanted.schema) &&
            absl::EqualsIgnoreCase(name.table, wanted.table))
          ids.insert(id);
      }
    }
    return ids;
  }

  std::string NameAt(int64_t id, int64_t snapshot) const {
    const auto of_table = names_.find(id);
    if (of_table == names_.end()) return absl::StrCat("(table ", id, ")");  // Expiry has removed it.
    auto later = of_table->second.upper_bound(snapshot);
    if (later != of_table->second.begin()) --later;
    return later->second.ToString();
  }

  // By the table's id.
  std::map<int64_t, ChangeKinds> ChangesOf(int64_t snapshot, std::string_view changes_made) const {
    std::map<int64_t, ChangeKinds> changes;
    if (const auto found = changes_.find(snapshot); found != changes_.end()) changes = found->second;
    EachTableChange(changes_made, [&](std::string_view kind, int64_t id) {
      const bool is_of_table =
          !kind.ends_with("_view") && !kind.ends_with("_schema") && !kind.ends_with("_macro");
      if (is_of_table) changes[id].emplace(kind);
    });
    return changes;
  }

 private:
  std::map<int64_t, std::map<int64_t, TableName>> names_;      // By table, and by their first snapshot.
  std::map<int64_t, std::map<int64_t, ChangeKinds>> changes_;  // By snapshot, and by table.
};

// `snapshot` is a row of the query in ReadHistory. An empty `only` stands for all tables.
std::vector<HistoryEntry> EntriesOf(const Row& snapshot, const TablePasts& pasts,
                                    const std::set<int64_t>& only) {
  const int64_t number = snapshot[0].integer();
  std::multimap<int64_t, LoadNote> notes;
  for (const LoadNote& note : ParseLoadNotes(snapshot[5].text())) notes.emplace(note.table_id, note);
  std::vector<HistoryEntry> entries;
  for (const auto& [id, kinds] : pasts.ChangesOf(number, snapshot[2].text())) {
    if (!only.empty() && !only.contains(id)) continue;
    const HistoryEntry of_table = {.snapshot = number,
                                   .time = ParseCatalogTime(snapshot[1].text()),
                                   .table = pasts.NameAt(id, number),
                                   .action = ActionOf(kinds),
                                   .user = snapshot[3].text(),
                                   .message = snapshot[4].text()};
    if (!notes.contains(id)) entries.push_back(of_table);
    for (auto [next, end] = notes.equal_range(id); next != end; ++next) {
      const LoadNote& note = next->second;
      HistoryEntry& entry = entries.emplace_back(of_table);
      entry.action = note.action;
      entry.loads = note.loads;
      entry.rows = note.rows;
      entry.label = note.label;
      entry.source = note.source;
      entry.user = note.user;
    }
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<HistoryEntry>> ReadHistory(Connection& db, uint64_t limit,
                                                      const std::optional<TableName>& table) {
  TablePasts pasts;
  HEADRACE_RETURN_IF_ERROR(pasts.Read(db));
  const std::set<int64_t> only = table ? pasts.EverNamed(*table) : std::set<int64_t>();
  if (table && only.empty()) return absl::NotFoundError("there is no table " + Quoted(table->ToString()));

  std::vector<HistoryEntry> newest_first;
  for (int64_t before = kNewestSnapshot; newest_first.size() < limit;) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows snapshots,
        db.Query("SELECT snapshot_id, snapshot_time, changes_made, author, commit_message, commit_extra_info "
                 "FROM ducklake_snapshot JOIN ducklake_snapshot_changes USING (snapshot_id) "
                 "WHERE snapshot_id < ? ORDER BY 1 DESC LIMIT ?",
                 {before, kSnapshotsPerQuery}));
    if (snapshots.empty()) break;
    for (const Row& snapshot : snapshots) {
      const std::vector<HistoryEntry> entries = EntriesOf(snapshot, pasts, only);
      newest_first.insert(newest_first.end(), entries.rbegin(), entries.rend());
    }
    before = snapshots.back()[0].integer();
  }
  newest_first.resize(std::min<uint64_t>(newest_first.size(), limit));
  std::ranges::reverse(newest_first);
  return newest_first;
}

}  // namespace headrace::lake
