#include "lake/keys/key_state.h"

#include <algorithm>

#include <arrow/array/data.h>
#include <arrow/record_batch.h>

#include "base/clock.h"
#include "base/status.h"
#include "lake/read/inlined_rows.h"
#include "lake/sort/gather.h"

namespace headrace::lake {
namespace {

absl::Status ReadInlinedKeys(Connection& db, KeyState& state) {
  const auto add = [&](const InlinedTable& part, const Columns& columns, const BatchPtr& rows) {
    const auto* ids = rows->column_data()[columns.size()]->GetValues<int64_t>(1);
    return state.AddInlined(*rows, columns, part.sql_name, [&](uint32_t row) { return ids[row]; });
  };
  return ForEachInlinedBatch(db, state.table.id, state.snapshot, add);
}

absl::Status ReadLiveFiles(Connection& db, const Store& store, KeyState& state) {
  HEADRACE_RETURN_IF_ERROR(CheckReadable(db, state.table, state.snapshot));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<ListedFile> listed, ListFiles(db, state.table, state.snapshot));
  HEADRACE_ASSIGN_OR_RETURN(auto indexes, ListIndexes(db, state.table.id));
  for (ListedFile& file : listed) {
    LiveFile& live = state.files.emplace_back(LiveFile{.index = indexes[file.id]});
    live.inlined_deletes = DeleteHistory::Of(std::exchange(file.deletes.inlined, {})).AllPositions();
    store.Locate(file);
    live.listed = std::move(file);
  }
  // Put large files first: a key is most likely in one of them, and its search ends where it is found.
  std::ranges::stable_sort(state.files, std::greater(),
                           [](const LiveFile& file) { return file.listed.rows; });
  return absl::OkStatus();
}

std::set<int64_t> FileIdsOf(const KeyState& state) {
  std::set<int64_t> ids;
  for (const LiveFile& file : state.files) ids.insert({file.listed.id, file.listed.deletes.file_id});
  return ids;
}

// Whether the catalog has inlined deletes, or has ended inlined rows, that `state` does not know of.
absl::StatusOr<bool> MissesDeletes(Connection& db, const KeyState& state, int64_t newest) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t inlined_rows, CountInlined(db, state.table.id, newest));
  if (inlined_rows < std::ssize(state.inlined)) return true;
  if (state.files.empty()) return false;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<ListedFile> listed, ListFiles(db, state.table, newest));
  uint64_t stored = 0;
  uint64_t known = 0;
  for (const ListedFile& file : listed) stored += DeleteHistory::Of(file.deletes.inlined).size();
  for (const LiveFile& file : state.files) known += file.inlined_deletes.cardinality();
  return stored > known;
}

}  // namespace

KeyCache::Key LiveFile::DeletesKey() const {
  return {KeyCache::Kind::kDeletes, listed.deletes.file_id, listed.deletes.count, 0};
}

ListedFile LiveFile::WithAllDeletes() const {
  ListedFile file = listed;
  for (const uint32_t position : inlined_deletes) file.deletes.inlined.push_back({position, 0});
  return file;
}

absl::StatusOr<std::shared_ptr<const Positions>> LiveFile::FiledDeletes(KeyCache& cache,
                                                                        int64_t snapshot) const {
  if (listed.deletes.path.empty()) return std::make_shared<const Positions>();
  std::shared_ptr<Positions> positions = cache.Find<Positions>(DeletesKey());
  if (!positions) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> stored, ReadDeletes(listed, snapshot));
    positions = std::make_shared<Positions>(PositionsOf(stored));
    cache.Keep(DeletesKey(), positions, positions->getSizeInBytes());
  }
  return std::shared_ptr<const Positions>(positions);
}

absl::StatusOr<std::shared_ptr<KeyState>> KeyState::Recent(Connection& db, const Store& store,
                                                           KeyCache& cache, int64_t table_id,
                                                           bool replacing) {
  std::shared_ptr<KeyState> known = cache.Find<KeyState>(CacheKey(table_id));
  if (known && SteadyNow() - known->table_read_at < absl::Seconds(1)) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const bool current, snapshot == known->snapshot ? known->IsCurrent(db) : false);
    if (current) return known;
  }
  return Newest(db, store, cache, table_id, replacing);
}

absl::StatusOr<std::shared_ptr<KeyState>> KeyState::Newest(Connection& db, const Store& store,
                                                           KeyCache& cache, int64_t table_id,
                                                           bool replacing) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
  HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table, FindTableById(db, table_id, snapshot));
  if (!table || !table->key) return nullptr;
  HEADRACE_RETURN_IF_ERROR(CheckKeyColumns(*table));
  const std::shared_ptr<KeyState> known = cache.Find<KeyState>(CacheKey(table_id));
  HEADRACE_ASSIGN_OR_RETURN(const bool current, known ? known->IsCurrent(db) : false);
  std::shared_ptr<KeyState> state = current ? known : std::make_shared<KeyState>();
  // Refresh the table even in a current state, since its options change without a snapshot.
  state->table = *std::move(table);
  state->table_read_at = SteadyNow();
  state->snapshot = snapshot;
  if (current) return state;

  HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, table_id));
  state->published = progress.published;
  HEADRACE_ASSIGN_OR_RETURN(state->mark, ReadTableMark(db, table_id));
  if (replacing) return state;
  HEADRACE_RETURN_IF_ERROR(ReadLiveFiles(db, store, *state));
  HEADRACE_RETURN_IF_ERROR(ReadInlinedKeys(db, *state));
  if (known) {
    std::set<int64_t> ended = FileIdsOf(*known);
    for (const int64_t id : FileIdsOf(*state)) ended.erase(id);
    cache.ForgetFiles(ended);
  }
  cache.Keep(CacheKey(table_id), state, state->bytes());
  return state;
}

absl::StatusOr<bool> KeyState::IsCurrent(Connection& db) const {
  HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, table.id));
  if (progress.published != published) return false;
  HEADRACE_ASSIGN_OR_RETURN(const int64_t newest, ResolveSnapshot(db));
  if (newest == snapshot) return true;
  // Two checks are needed. The snapshots' changes miss those that have expired, and the table's mark misses
  // another program's inlined deletes.
  HEADRACE_ASSIGN_OR_RETURN(const bool touched, WasChangedAfter(db, table.id, snapshot));
  if (touched) return false;
  HEADRACE_ASSIGN_OR_RETURN(const std::string now, ReadTableMark(db, table.id));
  if (now != mark) return false;
  // An inlined delete whose snapshot has expired escapes both checks, so count the deletes. To treat every
  // expired snapshot as a change would starve a publish that takes longer than snapshots are kept.
  HEADRACE_ASSIGN_OR_RETURN(const int64_t kept, CountSnapshotsAfter(db, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(const bool stale,
                            kept < newest - snapshot ? MissesDeletes(db, *this, newest) : false);
  return !stale;
}

absl::Status KeyState::AddInlined(const arrow::RecordBatch& rows, const Columns& columns,
                                  const std::string& sql_name, absl::FunctionRef<int64_t(uint32_t)> row_id) {
  if (rows.num_rows() == 0) return absl::OkStatus();
  const size_t sql_table = std::ranges::find(inlined_tables, sql_name) - inlined_tables.begin();
  if (sql_table == inlined_tables.size()) inlined_tables.push_back(sql_name);
  HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(rows, table.key->KeyParts(columns)));
  HEADRACE_ASSIGN_OR_RETURN(const Keys sequences, Keys::Encode(rows, table.key->SequenceParts(columns)));
  for (uint32_t row = 0; row < keys.size(); ++row)
    inlined[std::string(keys[row])] = {sql_table, row_id(row), std::string(sequences[row])};
  inlined_key_bytes += keys.bytes() + sequences.bytes();
  return absl::OkStatus();
}

size_t KeyState::bytes() const {
  size_t total = inlined.capacity() * sizeof(decltype(inlined)::value_type) + inlined_key_bytes;
  for (const LiveFile& file : files)
    total += sizeof file + 3 * file.listed.path.size() + file.inlined_deletes.getSizeInBytes();
  return total;
}

}  // namespace headrace::lake
