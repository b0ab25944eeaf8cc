#include "lake/catalog/label_log.h"

#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <new>

#include <absl/container/btree_set.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "lake/bytes.h"
#include "lake/catalog/format.h"
#include "lake/catalog/kept_labels.h"
#include "lake/catalog/lineage.h"

namespace headrace::lake {
namespace {

constexpr size_t kFewestIndexedAtOnce = 64;
constexpr size_t kFilteredForEachLabel = 16;

// The lowest bits of a hash are those of the table's id, and the rest come from the label alone. So one
// label's hashes for all tables lie side by side.
constexpr int kTableBits = 16;
constexpr int64_t kTableMask = (int64_t{1} << kTableBits) - 1;

// The hash is never negative. It is stored, so it must not change between releases.
int64_t HashOfLabel(int64_t table_id, std::string_view label) {
  const auto hash = static_cast<int64_t>(XXH64(label.data(), label.size(), 0) >> 1);
  return (hash & ~kTableMask) | (table_id & kTableMask);
}

// An entry is four varints (the two lengths, rows and bytes), the label and the fingerprint. If it has an
// attempt id, that comes first, as a zero and a varint. No label is empty, so the zero is no length.
void PackEntry(const LabelEntry& entry, Bytes& out) {
  if (entry.attempt != 0) {
    AppendVarint(0, out);
    AppendVarint(entry.attempt, out);
  }
  for (const uint64_t number : {entry.label.size(), entry.fingerprint.size(), entry.rows, entry.bytes}) {
    AppendVarint(number, out);
  }
  out.Append(entry.label);
  out.Append(entry.fingerprint);
}

bool TakeVarints(std::string_view& packed, std::span<uint64_t> numbers) {
  for (uint64_t& number : numbers) {
    for (int shift = 0, byte = 0x80; byte >= 0x80; shift += 7, packed.remove_prefix(1)) {
      if (packed.empty() || shift > 63) return false;
      byte = static_cast<unsigned char>(packed[0]);
      number |= static_cast<uint64_t>(byte & 0x7f) << shift;
    }
  }
  return true;
}

bool TakeEntry(std::string_view& packed, LabelEntry& entry) {
  uint64_t attempt[2] = {};
  uint64_t numbers[4] = {};
  if (packed.starts_with('\0') && !TakeVarints(packed, attempt)) return false;
  if (!TakeVarints(packed, numbers)) return false;
  if (numbers[0] > packed.size() || numbers[1] > packed.size() - numbers[0]) return false;
  entry = {packed.substr(0, numbers[0]), packed.substr(numbers[0], numbers[1]), numbers[2], numbers[3],
           attempt[1]};
  packed.remove_prefix(numbers[0] + numbers[1]);
  return true;
}

// A Bloom filter, which spares most new labels the search. It ignores the table. It only fills up: past some
// ten million labels it spares fewer and fewer.
class HashFilter {
 public:
  void Add(int64_t hash) {
    // Unlike a vector, calloc does not touch the memory, so a process that sees few labels uses little of it.
    if (!words_) words_.reset(static_cast<uint64_t*>(std::calloc(size_t{1} << kWordBits, sizeof(uint64_t))));
    if (!words_) throw std::bad_alloc();
    words_[WordOf(hash)] |= BitsOf(hash);
  }
  bool MayHave(int64_t hash) const { return words_ && (~words_[WordOf(hash)] & BitsOf(hash)) == 0; }
  void Prefetch(int64_t hash) const {
    if (words_) __builtin_prefetch(&words_[WordOf(hash)]);
  }

 private:
  static constexpr int kWordBits = 20;

  static size_t WordOf(int64_t hash) { return hash >> (63 - kWordBits); }
  static uint64_t BitsOf(int64_t hash) {
    uint64_t bits = 0;
    for (int shift = 0; shift < 24; shift += 6) bits |= uint64_t{1} << (hash >> (kTableBits + shift) & 63);
    return bits;
  }

  std::unique_ptr<uint64_t[], void (*)(void*)> words_ = {nullptr, std::free};
};

// Hashes of labels, each with its row of the log. New ones wait in a list until the next search. They then
// enter the tree in sorted order, which touches far less of it.
class LabelPlaces {
 public:
  using Place = std::pair<int64_t, int64_t>;

  size_t size() const { return tree_.size() + waiting_.size(); }
  void Add(Place place) { waiting_.push_back(place); }

  const absl::btree_set<Place>& All() {
    std::ranges::sort(waiting_);
    tree_.insert(waiting_.begin(), waiting_.end());
    waiting_ = std::vector<Place>();  // Unlike clear(), this frees the memory.
    return tree_;
  }

  // Returns a set with all the hashes of the log's rows up to `row`, and perhaps others.
  const absl::btree_set<Place>& Through(int64_t row) {
    return !waiting_.empty() && waiting_.front().second <= row ? All() : tree_;
  }

  void DropThrough(int64_t row) {
    absl::btree_set<Place> kept;
    for (const Place& place : Through(row)) {
      if (place.second > row) kept.insert(kept.end(), place);
    }
    tree_.swap(kept);
  }

 private:
  absl::btree_set<Place> tree_;
  std::vector<Place> waiting_;  // In the order of the log.
};

// How far indexing has got, as the newest row of the log records it. The index has all the labels of the rows
// up to `indexed`. Of the rows from there to `round_end`, it has the labels whose hash is at most `cursor`.
struct IndexProgress {
  int64_t newest = 0;
  int64_t indexed = 0;
  int64_t round_end = 0;
  int64_t cursor = -1;
};

// Removes expired rows from the start of the log until `labels` are gone. Returns the lowest id left.
absl::StatusOr<int64_t> ForgetOldestLabels(Connection& db, size_t labels) {
  for (size_t gone = 0;;) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query("SELECT log_id, table_id, expires_at FROM headrace_label_log ORDER BY log_id LIMIT 1"));
    if (rows.empty()) return std::numeric_limits<int64_t>::max();
    const Row& row = rows[0];
    if (row[2].integer() > absl::ToUnixMicros(WallNow()) || gone >= labels) return row[0].integer();
    HEADRACE_ASSIGN_OR_RETURN(
        const std::optional<std::string> stored,
        db.Text("DELETE FROM headrace_label_log WHERE log_id = ? RETURNING labels", {row[0]}));
    const std::string packed = stored.value_or("");
    LabelEntry entry;
    for (std::string_view rest = packed; TakeEntry(rest, entry); ++gone) {
      HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_label_index WHERE hash = ? AND log_id = ?",
                                      {HashOfLabel(row[1].integer(), entry.label), row[0]}));
    }
  }
}

}  // namespace

LoadState LabelEntry::StateAt(int64_t snapshot) const {
  const bool visible = snapshot >= 0;
  return {.phase = visible ? LoadState::Phase::kVisible : LoadState::Phase::kCommitted,
          .receipt = {.label = std::string(label),
                      .rows = rows,
                      .bytes = bytes,
                      .snapshot = visible ? std::optional(snapshot) : std::nullopt,
                      .visible = visible,
                      .attempt = attempt},
          .fingerprint = std::string(fingerprint)};
}

// What this process remembers of the newest labels. Callers of its methods hold `mutex`.
struct LabelLog::Tail {
  void Add(LabelPlaces::Place place) {
    places.Add(place);
    filter.Add(place.first);
  }

  // Makes `places` hold every label that the transaction sees in the log and may not find in the index.
  absl::StatusOr<IndexProgress> CatchUp(Connection& db) {
    IndexProgress progress;
    HEADRACE_RETURN_IF_ERROR(
        db.Each("SELECT log_id, indexed_through, round_through, round_hash FROM headrace_label_log ORDER BY "
                "log_id DESC LIMIT 1",
                {}, [&](Cells row) {
                  progress = {row[0].integer, row[1].integer, row[2].integer, row[3].integer};
                  return true;
                }));
    // The index of format version 1 is of no use, so a reader of that takes all labels from the log.
    HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
    if (!is_migrated) progress = {progress.newest};
    if (progress.indexed < after) {  // A reader whose view is older than the end of the last round.
      places = {};
      through = 0;
    } else if (progress.indexed > after) {
      places.DropThrough(progress.indexed);
    }
    after = progress.indexed;
    if (through < after) {  // Some labels have reached the index without passing by here.
      through = after;
      filtered = -1;
    }
    if (through >= progress.newest) return progress;
    const Cell from[] = {Cell::Integer(through)};
    HEADRACE_RETURN_IF_ERROR(
        db.Each("SELECT log_id, table_id, labels FROM headrace_label_log WHERE log_id > ? ORDER BY log_id",
                from, [&](Cells row) {
                  LabelEntry entry;
                  for (std::string_view rest = row[2].bytes; TakeEntry(rest, entry);)
                    Add({HashOfLabel(row[1].integer, entry.label), row[0].integer});
                  through = row[0].integer;
                  return true;
                }));
    through = progress.newest;
    return progress;
  }

  // Adds the next `count` hashes of the index to the filter.
  absl::Status FilterSome(Connection& db, size_t count) {
    constexpr int64_t kAll = std::numeric_limits<int64_t>::max();
    if (filtered == kAll) return absl::OkStatus();
    const Cell from[] = {Cell::Integer(filtered), Cell::Integer(static_cast<int64_t>(count) + 1)};
    int64_t reached = kAll;
    HEADRACE_RETURN_IF_ERROR(db.Each(
        "SELECT hash FROM headrace_label_index WHERE hash > ? ORDER BY hash LIMIT ?", from, [&](Cells row) {
          filter.Add(row[0].integer);
          if (count-- > 0) return true;
          reached = row[0].integer;
          return false;
        }));
    filtered = reached;
    return absl::OkStatus();
  }

  // The rows of the log that have a label with a hash from `low` to `high`, and perhaps some that are gone.
  // The two differ only in the bits for the table.
  absl::StatusOr<std::vector<int64_t>> RowsWith(Connection& db, int64_t low, int64_t high) {
    std::vector<int64_t> rows;
    if (high <= filtered && !filter.MayHave(low)) return rows;
    const auto& all = places.All();
    for (auto it = all.lower_bound({low, 0}); it != all.end() && it->first <= high; ++it)
      rows.push_back(it->second);
    const Cell range[] = {Cell::Integer(low), Cell::Integer(high)};
    HEADRACE_RETURN_IF_ERROR(
        db.Each("SELECT log_id FROM headrace_label_index WHERE hash BETWEEN ? AND ?", range, [&](Cells row) {
          rows.push_back(row[0].integer);
          return true;
        }));
    return rows;
  }

  absl::Status IndexSome(Connection& db, size_t count, int64_t oldest, IndexProgress& progress) {
    if (progress.round_end == progress.indexed) {
      if (places.size() < round_size) return absl::OkStatus();
      progress.round_end = progress.newest;
    }
    const auto& due = places.Through(progress.round_end);
    auto it = due.upper_bound({progress.cursor, std::numeric_limits<int64_t>::max()});
    for (size_t done = 0; it != due.end() && (done < count || it->first == progress.cursor); ++it) {
      progress.cursor = it->first;
      if (it->second > progress.round_end || it->second < oldest) continue;
      const Cell place[] = {Cell::Integer(it->first), Cell::Integer(it->second)};
      HEADRACE_RETURN_IF_ERROR(
          db.Execute("INSERT INTO headrace_label_index VALUES (?, ?) ON CONFLICT DO NOTHING", place));
      ++done;
    }
    if (it == due.end()) progress = {progress.newest, progress.round_end, progress.round_end};
    return absl::OkStatus();
  }

  size_t round_size = 0;
  Mutex mutex;  // Guards the rest.
  LabelPlaces places;
  int64_t after = 0;  // `places` covers the log's rows above `after`, up to `through`.
  int64_t through = 0;
  HashFilter filter;  // Has all of `places`, and the index up to the hash `filtered`.
  int64_t filtered = -1;
};

LabelLog::LabelLog(size_t round_size) : tail_(std::make_unique<Tail>()) { tail_->round_size = round_size; }
LabelLog::~LabelLog() = default;

absl::StatusOr<std::map<size_t, LoadState>> LabelLog::Find(Connection& db, int64_t table_id,
                                                           std::span<const std::string_view> labels) {
  const MutexLock lock(tail_->mutex);
  HEADRACE_RETURN_IF_ERROR(tail_->CatchUp(db).status());
  HEADRACE_RETURN_IF_ERROR(tail_->FilterSome(db, kFilteredForEachLabel * labels.size()));
  std::vector<int64_t> hashes(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    hashes[i] = HashOfLabel(table_id, labels[i]);
    tail_->filter.Prefetch(hashes[i]);
  }
  // Each row is read once, however many of the labels it has.
  std::map<int64_t, std::multimap<std::string_view, size_t>> wanted;
  for (size_t i = 0; i < labels.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> candidates,
                              tail_->RowsWith(db, hashes[i], hashes[i]));
    for (const int64_t id : candidates) wanted[id].emplace(labels[i], i);
  }
  HEADRACE_ASSIGN_OR_RETURN(const Lineage lineage, wanted.empty() ? Lineage() : Lineage::Read(db, table_id));
  std::map<size_t, LoadState> found;
  for (const auto& [id, places] : wanted) {
    const Cell which[] = {Cell::Integer(id), Cell::Integer(table_id),
                          Cell::Integer(absl::ToUnixMicros(WallNow()))};
    HEADRACE_RETURN_IF_ERROR(
        db.Each("SELECT snapshot_id, labels FROM headrace_label_log WHERE log_id = ? AND table_id = ? AND "
                "expires_at > ?",
                which, [&](Cells row) {
                  if (!lineage.Has(row[0].integer)) return true;
                  LabelEntry entry;
                  for (std::string_view rest = row[1].bytes; TakeEntry(rest, entry);) {
                    for (auto [place, end] = places.equal_range(entry.label); place != end; ++place)
                      found[place->second] = entry.StateAt(row[0].integer);
                  }
                  return true;
                }));
  }
  HEADRACE_RETURN_IF_ERROR(FindKeptLabels(db, table_id, labels, found));
  return found;
}

absl::StatusOr<std::set<int64_t>> LabelLog::TablesThatMayHave(Connection& db,
                                                              std::span<const std::string_view> labels) {
  std::set<int64_t> rows;
  {
    const MutexLock lock(tail_->mutex);
    HEADRACE_RETURN_IF_ERROR(tail_->CatchUp(db).status());
    HEADRACE_RETURN_IF_ERROR(tail_->FilterSome(db, kFilteredForEachLabel * labels.size()));
    for (const std::string_view label : labels) {
      const int64_t lowest = HashOfLabel(0, label);
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> found,
                                tail_->RowsWith(db, lowest, lowest | kTableMask));
      rows.insert(found.begin(), found.end());
    }
  }
  std::set<int64_t> ids;
  for (const int64_t row : rows) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> found,
                              db.Numbers("SELECT table_id FROM headrace_label_log WHERE log_id = ?", {row}));
    ids.insert(found.begin(), found.end());
  }
  HEADRACE_RETURN_IF_ERROR(FindTablesKeeping(db, labels, ids));
  return ids;
}

absl::StatusOr<LabelLog::Appended> LabelLog::Append(Connection& db, std::span<const CommittedLabels> tables,
                                                    absl::Time expires) {
  Appended appended = {.rows = std::vector<int64_t>(tables.size())};
  size_t count = 0;
  for (const CommittedLabels& table : tables)
    count +=
        std::ranges::count_if(table.entries, [](const LabelEntry& entry) { return !entry.label.empty(); });
  if (count == 0) return appended;
  const MutexLock lock(tail_->mutex);
  HEADRACE_ASSIGN_OR_RETURN(IndexProgress progress, tail_->CatchUp(db));
  // Forget and index twice as many labels as this commit adds. Then neither task falls behind, and no single
  // commit has to clear a large backlog.
  HEADRACE_ASSIGN_OR_RETURN(const int64_t oldest, ForgetOldestLabels(db, 2 * count));
  HEADRACE_RETURN_IF_ERROR(tail_->IndexSome(db, std::max(2 * count, kFewestIndexedAtOnce), oldest, progress));
  for (size_t i = 0; i < tables.size(); ++i) {
    Bytes packed;
    for (const LabelEntry& entry : tables[i].entries) {
      if (entry.label.empty()) continue;
      PackEntry(entry, packed);
      appended.hashes.emplace_back(HashOfLabel(tables[i].table_id, entry.label), progress.newest + 1);
      if (entry.keep)
        HEADRACE_RETURN_IF_ERROR(StoreKeptLabel(db, tables[i].table_id, tables[i].snapshot, entry));
    }
    if (packed.size() == 0) continue;
    appended.rows[i] = ++progress.newest;
    const Cell row[] = {Cell::Integer(appended.rows[i]),   Cell::Integer(tables[i].table_id),
                        Cell::Integer(tables[i].snapshot), Cell::Integer(absl::ToUnixMicros(expires)),
                        Cell::Integer(progress.indexed),   Cell::Integer(progress.round_end),
                        Cell::Integer(progress.cursor),    Cell::Blob(packed.view())};
    HEADRACE_RETURN_IF_ERROR(
        db.Execute("INSERT INTO headrace_label_log VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row));
  }
  return appended;
}

void LabelLog::NoteCommitted(const Appended& appended) {
  if (appended.hashes.empty()) return;
  const MutexLock lock(tail_->mutex);
  if (tail_->through + 1 != appended.hashes.front().second) return;
  for (const LabelPlaces::Place& place : appended.hashes) tail_->Add(place);
  tail_->through = appended.hashes.back().second;
}

absl::Status LabelLog::NoteVisible(Connection& db, int64_t row, int64_t table_id, int64_t version,
                                   int64_t snapshot) {
  HEADRACE_RETURN_IF_ERROR(NoteKeptLabelsVisible(db, table_id, version, snapshot));
  return db.Run(
      "UPDATE headrace_label_log SET snapshot_id = ? WHERE log_id = ? AND table_id = ? AND snapshot_id = ?",
      {snapshot, row, table_id, -version});
}

absl::Status LabelLog::Migrate(Connection& db, std::string_view kept_prefix) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_label_index"));
  // Read some rows at a time, since the log may hold millions of labels.
  int64_t last_row = 0;
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query("SELECT log_id, table_id, snapshot_id, labels, "
                 "table_id IN (SELECT table_id FROM ducklake_table WHERE end_snapshot IS NULL) "
                 "FROM headrace_label_log WHERE log_id > ? AND expires_at > ? ORDER BY log_id LIMIT 1024",
                 {last_row, absl::ToUnixMicros(WallNow())}));
    if (rows.empty()) break;
    last_row = rows.back()[0].integer();
    std::set<LabelPlaces::Place> places;
    for (const Row& row : rows) {
      const std::string packed = row[3].text();
      LabelEntry entry;
      for (std::string_view rest = packed; TakeEntry(rest, entry);) {
        places.emplace(HashOfLabel(row[1].integer(), entry.label), row[0].integer());
        if (row[4].integer() != 0 && entry.fingerprint.starts_with(kept_prefix))
          HEADRACE_RETURN_IF_ERROR(StoreKeptLabel(db, row[1].integer(), row[2].integer(), entry));
      }
    }
    std::vector<Cell> cells;
    for (const auto& [hash, row] : places)
      cells.insert(cells.end(), {Cell::Integer(hash), Cell::Integer(row)});
    HEADRACE_RETURN_IF_ERROR(db.InsertRows("headrace_label_index", 2, cells));
  }
  return db.Run(
      "UPDATE headrace_label_log SET indexed_through = log_id, round_through = log_id, round_hash = -1 "
      "WHERE log_id = (SELECT max(log_id) FROM headrace_label_log)");
}

}  // namespace headrace::lake
