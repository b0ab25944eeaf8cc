#include "lake/keys/publication.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/thread.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/table_stats.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/keys/buckets.h"
#include "lake/keys/changes.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

constexpr int64_t kMaxInlinedAtOnce = 16384;
// Their keys are held in memory, so without a flush, later rows go to files.
constexpr size_t kMaxInlinedKeys = 131072;
constexpr int64_t kRowsForThreads = 4096;
constexpr size_t kLeastTaskBytes = size_t{16} << 20;

}  // namespace

Publication::Publication(Store& store, KeyCache& cache, std::shared_ptr<KeyState> state, size_t memory_bytes,
                         std::stop_token stop)
    : state_(std::move(state)),
      memory_bytes_(memory_bytes),
      staging_(store),
      spill_(staging_),
      job_{.store = store,
           .cache = cache,
           .state = *state_,
           .staging = staging_,
           .spill = spill_,
           .stop = std::move(stop)},
      deletes_(job_) {}

absl::Status Publication::Prepare(std::span<const Version> versions) {
  const Table& table = state_->table;
  int64_t rows = 0;
  int64_t loads = 0;
  for (const Version& version : versions) {
    if (version.superseded) continue;
    job_.replace |= version.replace;
    rows += version.rows;
    loads += version.loads;
  }
  job_.columns = ChangeColumns(*table.key, table.columns);
  job_.columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(job_.options, FileOptions::From(table.options));
  const int64_t limit = job_.options.inlining_row_limit;
  const bool few = rows <= std::min(limit * loads, std::max(limit, kMaxInlinedAtOnce));
  job_.inlines = few && CanInline(table.columns, job_.store.catalog.dialect()) &&
                 state_->inlined.size() < kMaxInlinedKeys &&
                 std::ranges::all_of(versions, &Version::is_packed);
  const int threads = rows < kRowsForThreads ? 1 : CoreCount();
  HEADRACE_RETURN_IF_ERROR(RunTasks(versions, rows, threads));
  if (job_.inlines) HEADRACE_RETURN_IF_ERROR(SpellInlinedRows());
  return deletes_.Prepare(tablets_, few, threads);
}

absl::Status Publication::RunTasks(std::span<const Version> versions, int64_t rows, int threads) {
  const PrimaryKey& key = *state_->table.key;
  const int tasks = std::min(
      {threads, key.buckets, static_cast<int>(std::clamp<size_t>(memory_bytes_ / kLeastTaskBytes, 1, 1024))});
  job_.threads = threads / tasks;
  job_.memory_bytes = key.buckets == 1 ? memory_bytes_ : memory_bytes_ / 4 * 3 / tasks;
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, ReadPlan::Make(job_.columns, state_->snapshot,
                                                            static_cast<int64_t>(memory_bytes_ / 64)));
  BatchSource changes = ReadChanges(job_.store, plan, versions);
  tablets_.resize(key.buckets);
  if (key.buckets == 1) {
    // An estimate that is too low would have all the rows held at once.
    const bool packed = std::ranges::all_of(versions, &Version::is_packed);
    const int64_t bytes = packed ? 8 * rows * CountLeaves(job_.columns) : INT64_MAX / 2;
    HEADRACE_ASSIGN_OR_RETURN(tablets_[0], RunTabletTask(job_, 0, std::move(changes), bytes));
    return absl::OkStatus();
  }
  std::vector<RowBuffer> buffers(key.buckets,
                                 {spill_, static_cast<int64_t>(memory_bytes_ / 4 / key.buckets)});
  while (true) {
    if (job_.stop.stop_requested()) return StoppedError();
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, changes());
    if (!batch) break;
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<BatchPtr> parts, SplitByTablet(key, job_.columns, batch));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i]) HEADRACE_RETURN_IF_ERROR(buffers[i].Append(parts[i]));
    }
  }
  return ParallelFor(buffers.size(), tasks, [&](size_t i) -> absl::Status {
    const RowBuffer buffer = std::move(buffers[i]);
    if (buffer.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(tablets_[i],
                              RunTabletTask(job_, static_cast<int>(i), buffer.Read(), buffer.bytes()));
    return absl::OkStatus();
  });
}

absl::Status Publication::SpellInlinedRows() {
  std::vector<BatchPtr> rows;
  for (const TabletResult& tablet : tablets_) rows.insert(rows.end(), tablet.rows.begin(), tablet.rows.end());
  if (rows.empty()) return absl::OkStatus();
  const Table& table = state_->table;
  const auto misleads_duckdb = [&](const BatchPtr& batch) {
    return DuckDbMisplacesInlined(*table.key, job_.columns, *batch, job_.store.catalog.dialect());
  };
  if (std::ranges::none_of(rows, misleads_duckdb))
    inlined_ = InlineRows::Of(table.columns, rows).value_or(nullptr);
  for (int i = 0; !inlined_ && i < std::ssize(tablets_); ++i) {
    std::vector<BatchSource> sources;
    for (BatchPtr& batch : std::exchange(tablets_[i].rows, {})) sources.push_back(SourceOf(std::move(batch)));
    HEADRACE_RETURN_IF_ERROR(WriteTabletFiles(job_, i, Concatenated(std::move(sources)), 0, tablets_[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Publication::Apply(Connection& db, NewSnapshot& snapshot, int64_t last) {
  const Table& table = state_->table;
  snapshot.Describe("the publish of committed loads");
  HEADRACE_ASSIGN_OR_RETURN(const bool current, state_->IsCurrent(db));
  if (!current) return Overtaken();
  HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db, table.id));
  std::vector<DataFile> staged;
  for (const TabletResult& tablet : tablets_) {
    for (size_t i = 0; i < tablet.files.size(); ++i) {
      staged.push_back({tablet.files[i].name});
      if (!tablet.indexes[i].name.empty()) staged.push_back(tablet.indexes[i]);
    }
  }
  HEADRACE_RETURN_IF_ERROR(PublishFiles(job_.store, staging_.id(), table.folder, staged));

  if (job_.replace) {
    HEADRACE_RETURN_IF_ERROR(DeleteAllRows(db, snapshot, table));
    HEADRACE_RETURN_IF_ERROR(ForgetForeignRows(db, table.id));
  }
  HEADRACE_RETURN_IF_ERROR(deletes_.Apply(db, snapshot));
  HEADRACE_RETURN_IF_ERROR(EndInlinedRows(db, snapshot));
  HEADRACE_RETURN_IF_ERROR(ApplyRows(db, snapshot));
  if (table.key->sequence) HEADRACE_RETURN_IF_ERROR(ApplyDeletedKeys(db));

  published_ = last;
  HEADRACE_RETURN_IF_ERROR(NotePublished(db, table.id, last));
  HEADRACE_ASSIGN_OR_RETURN(mark_, KeyState::ReadMark(db, table.id));
  HEADRACE_ASSIGN_OR_RETURN(snapshot_, snapshot.Store(db));
  HEADRACE_RETURN_IF_ERROR(NoteOwnSnapshot(db, table.id, snapshot_));
  return snapshot_;
}

absl::Status Publication::EndInlinedRows(Connection& db, NewSnapshot& snapshot) const {
  const auto ends_none = [](const TabletResult& tablet) { return tablet.ended_keys.empty(); };
  if (std::ranges::all_of(tablets_, ends_none)) return absl::OkStatus();
  snapshot.NoteDeletes(state_->table.id);
  HEADRACE_RETURN_IF_ERROR(HideSortOrder(db, snapshot, state_->table.id));
  for (const TabletResult& tablet : tablets_) {
    for (const std::string& key : tablet.ended_keys) {
      const InlinedPlace& place = state_->inlined.at(key);
      HEADRACE_RETURN_IF_ERROR(
          db.Run(absl::StrCat("UPDATE ", state_->inlined_tables[place.sql_table],
                              " SET end_snapshot = ? WHERE row_id = ? AND end_snapshot IS NULL"),
                 {snapshot.id(), place.row_id}));
    }
  }
  return absl::OkStatus();
}

absl::Status Publication::ApplyRows(Connection& db, NewSnapshot& snapshot) {
  const Table& table = state_->table;
  first_file_id_ = snapshot.next_file_id();
  for (const TabletResult& tablet : tablets_) {
    HEADRACE_RETURN_IF_ERROR(InsertIndexes(db, table, snapshot.next_file_id(), tablet.indexes));
    HEADRACE_RETURN_IF_ERROR(AppendFiles(db, snapshot, table, tablet.files));
  }
  if (!inlined_) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::string insert, PrepareInlinedInsert(db, snapshot, table));
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, table.id));
  inlined_table_ = parts.back().sql_name;
  HEADRACE_ASSIGN_OR_RETURN(first_inlined_id_, inlined_->Insert(db, snapshot, table, insert));
  return absl::OkStatus();
}

absl::Status Publication::ApplyDeletedKeys(Connection& db) const {
  const Table& table = state_->table;
  if (job_.replace) HEADRACE_RETURN_IF_ERROR(ForgetDeletedKeys(db, table.id));
  const absl::Time expires = WallNow() + job_.options.deleted_key_retention;
  for (const TabletResult& tablet : tablets_) {
    if (!tablet.deleted_keys) continue;
    for (const BatchSource source = tablet.deleted_keys->Read();;) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
      if (!rows) break;
      HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*rows, table.key->KeyParts(job_.columns)));
      HEADRACE_ASSIGN_OR_RETURN(const Keys sequences,
                                Keys::Encode(*rows, table.key->SequenceParts(job_.columns)));
      for (uint32_t row = 0; row < keys.size(); ++row)
        HEADRACE_RETURN_IF_ERROR(StoreDeletedKey(db, table.id, keys[row], sequences[row], expires));
    }
  }
  return absl::OkStatus();
}

void Publication::Finish() {
  // Unless it gets as far as `published`, the state counts as out of date.
  if (job_.replace || !CatchExceptions("the lake", [&] { return UpdateState(); }).ok()) return;
  job_.cache.Keep(KeyState::CacheKey(state_->table.id), state_, state_->bytes());
}

absl::Status Publication::UpdateState() {
  KeyState& state = *state_;
  deletes_.UpdateState(state);
  const size_t sql_table =
      std::ranges::find(state.inlined_tables, inlined_table_) - state.inlined_tables.begin();
  if (inlined_ && sql_table == state.inlined_tables.size()) state.inlined_tables.push_back(inlined_table_);
  int64_t file_id = first_file_id_;
  int64_t row_id = first_inlined_id_;
  for (const TabletResult& tablet : tablets_) {
    for (const std::string& key : tablet.ended_keys) state.inlined.erase(key);
    for (const BatchPtr& rows : tablet.rows) {
      HEADRACE_RETURN_IF_ERROR(
          state.AddInlined(*rows, job_.columns, sql_table, [&](uint32_t row) { return row_id + row; }));
      row_id += rows->num_rows();
    }
    for (size_t i = 0; i < tablet.files.size(); ++i) {
      const DataFile& file = tablet.files[i];
      LiveFile& live = state.files.emplace_back();
      live.listed = {file_id++, state.table.folder + file.name, file.rows, file.bytes};
      live.listed.layout = RowLayout{.sorted_by = file.sorted_by};
      live.listed.tablet = file.tablet->number;
      job_.store.Locate(live.listed);
      const DataFile& index = tablet.indexes[i];
      if (!index.name.empty()) live.index = {state.table.folder + index.name, index.bytes};
    }
  }
  state.snapshot = snapshot_;
  state.mark = mark_;
  state.published = published_;
  return absl::OkStatus();
}

}  // namespace headrace::lake
