#include "lake/read/table_state.h"

#include <algorithm>
#include <map>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "lake/schema/bound.h"

namespace headrace::lake {
namespace {

// A point on the line of a column's values, which always rises, even if the sort descends. kLowest and
// kHighest stand for a bound that is not known, and the Bound matters only with kValue.
enum class Zone { kNullBelow, kLowest, kValue, kHighest, kNullAbove };
using KeyPlace = std::pair<Zone, Bound>;

struct KeySpan {
  KeyPlace low = {Zone::kNullBelow, {}};
  KeyPlace high = {Zone::kNullAbove, {}};
  size_t file = 0;
};

void NarrowByStats(const ColumnStats& stats, const arrow::DataType& type, const SortColumn& key,
                   KeySpan& span) {
  const auto place = [&](const std::optional<std::string>& text, Zone otherwise) {
    const std::optional<Bound> bound = text ? ParseBound(type, *text) : std::nullopt;
    return bound ? KeyPlace(Zone::kValue, *bound) : KeyPlace(otherwise, {});
  };
  const bool nulls_below = key.nulls_first != key.descending;
  if (stats.values == 0) {
    span.low = span.high = nulls_below ? span.low : span.high;
    return;
  }
  const bool maybe_nan = arrow::is_floating(type.id()) && stats.has_nan != false;
  if (stats.nulls == 0 || !nulls_below) span.low = place(stats.min, Zone::kLowest);
  if (stats.nulls == 0 || nulls_below)
    span.high = place(maybe_nan ? std::nullopt : stats.max, Zone::kHighest);
}

// The span of each file, sorted by their low ends.
std::vector<KeySpan> SpansOf(const TableState& state) {
  std::shared_ptr<arrow::DataType> type;
  if (!state.sort.empty() && !state.sort[0].expression) {
    type =
        ArrowTypeOf(state.table.columns[IndexOfId(state.table.columns, state.sort[0].id)]).value_or(nullptr);
  }
  std::vector<KeySpan> spans(state.files.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    const ListedFile& file = state.files[i];
    spans[i].file = i;
    if (state.sort.empty() && file.layout) {
      spans[i].low = {Zone::kValue, absl::int128(file.layout->first_row_id)};
      spans[i].high = {Zone::kValue, absl::int128(file.layout->last_row_id)};
    } else if (type && file.StatsOf(state.sort[0].id) != nullptr) {
      NarrowByStats(*file.StatsOf(state.sort[0].id), *type, state.sort[0], spans[i]);
    }
  }
  std::ranges::sort(spans, {}, &KeySpan::low);
  return spans;
}

}  // namespace

absl::StatusOr<TableState> TableState::Read(Connection& db, const TableName& name,
                                            std::optional<int64_t> snapshot) {
  TableState state;
  HEADRACE_ASSIGN_OR_RETURN(state.snapshot, ResolveSnapshot(db, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(state.table, GetTable(db, name, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(state.files, ListFiles(db, state.table, snapshot.value_or(kNewestSnapshot)));
  HEADRACE_ASSIGN_OR_RETURN(state.column_changes, ListColumnChanges(db, state.table.id));
  state.sort = ResolveSort(state.table.sort, state.table.columns).value_or(SortColumns());
  state.sort_signature = SignatureOf(state.sort);
  if (!state.sort.empty() && !state.sort[0].expression)
    HEADRACE_RETURN_IF_ERROR(ReadFileStats(db, state.table, state.sort[0].id, state.files));
  return state;
}

void TableState::Locate(const Store& store) {
  for (ListedFile& file : files) store.Locate(file);
}

std::vector<TableState> TableState::Partitions() const {
  using Values = std::vector<std::optional<std::string>>;
  std::map<std::tuple<Values, std::optional<int>, int64_t>, std::vector<ListedFile>> groups;
  for (const ListedFile& file : files) {
    const bool has_values = file.partition.IsOf(table.partitioning);
    groups[{has_values ? file.partition.values : Values(), table.key ? file.partition.Tablet(*table.key) : 0,
            table.key ? ColumnsSnapshotOf(file) : 0}]
        .push_back(file);
  }
  std::vector<TableState> partitions;
  partitions.reserve(groups.size());
  for (auto& [group, own] : groups)
    partitions.push_back({snapshot, table, sort, sort_signature, column_changes, std::move(own)});
  return partitions;
}

int64_t TableState::ColumnsSnapshotOf(const ListedFile& file) const {
  const auto later = std::ranges::upper_bound(column_changes, file.placement.begin_snapshot);
  return later == column_changes.begin() ? column_changes.front() : *std::prev(later);
}

bool TableState::IsInOrder(const ListedFile& file) const {
  return sort.empty() ? file.has_rising_row_ids() : file.layout && file.layout->sorted_by == sort_signature;
}

std::vector<std::vector<size_t>> TableState::OverlappingGroups() const {
  std::vector<std::vector<size_t>> groups;
  KeyPlace high;
  for (const KeySpan& span : SpansOf(*this)) {
    if (groups.empty() || high < span.low) groups.emplace_back();
    high = std::max(high, span.high);
    groups.back().push_back(span.file);
  }
  for (std::vector<size_t>& group : groups) std::ranges::sort(group);
  if (!sort.empty() && sort[0].descending) std::ranges::reverse(groups);
  return groups;
}

void TableState::DescribeOverlap(TableInfo& info) const {
  if (sort.empty()) return;
  info.unsorted_files +=
      std::ranges::count_if(files, [&](const ListedFile& file) { return !IsInOrder(file); });
  // Sweep up through the values. `open` has the files whose span holds the current value, by their high ends.
  std::multimap<KeyPlace, size_t> open;
  std::map<int64_t, int> open_by_run;
  std::vector<size_t> alone;  // Open, and not yet seen to overlap.
  for (const KeySpan& span : SpansOf(*this)) {
    for (; !open.empty() && open.begin()->first < span.low; open.erase(open.begin())) {
      const int64_t run = RunOf(files[open.begin()->second]);
      if (--open_by_run[run] == 0) open_by_run.erase(run);
      std::erase(alone, open.begin()->second);
    }
    open.emplace(span.high, span.file);
    ++open_by_run[RunOf(files[span.file])];
    alone.push_back(span.file);
    if (open_by_run.size() > 1) info.overlapping_files += std::exchange(alone, {}).size();
    info.overlap_depth = std::max<uint64_t>(info.overlap_depth, open_by_run.size());
  }
}

}  // namespace headrace::lake
