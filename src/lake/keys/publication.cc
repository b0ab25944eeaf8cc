#include "lake/keys/publication.h"

#include <algorithm>
#include <functional>

#include "base/clock.h"
#include "base/thread.h"
#include "lake/catalog/inlined.h"
#include "lake/edit/apply.h"
#include "lake/keys/buckets.h"
#include "lake/keys/versions.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

constexpr int64_t kMaxInlinedAtOnce = 16384;
// KeyState holds the keys of all inlined rows in memory. Past this many, new rows go to files until a flush.
constexpr size_t kMaxInlinedKeys = 131072;
constexpr int64_t kRowsForThreads = 4096;
constexpr int64_t kPartialRowsForThreads = 256;
constexpr size_t kLeastTaskBytes = size_t{16} << 20;

std::vector<std::string_view> ViewsOf(const Keys& keys) {
  std::vector<std::string_view> views(keys.size());
  for (uint32_t row = 0; row < keys.size(); ++row) views[row] = keys[row];
  return views;
}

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
  versions_ = versions;
  int64_t rows = 0;
  int64_t loads = 0;
  for (const Version& version : versions) {
    if (version.superseded) continue;
    job_.replace |= version.replace;
    job_.is_partial |= version.is_partial;
    rows += version.rows;
    loads += version.loads;
  }
  job_.may_refuse = std::ranges::all_of(versions, [](const Version& version) { return version.number == 0; });
  job_.columns = ChangeColumns(*table.key, table.columns, job_.is_partial);
  job_.columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(job_.options, FileOptions::From(table.options));
  const int64_t limit = job_.options.inlining_row_limit;
  const bool few = rows <= std::min(limit * loads, std::max(limit, kMaxInlinedAtOnce));
  job_.inlines = few && CanInline(table.columns, job_.store.catalog.dialect()) &&
                 state_->inlined.size() < kMaxInlinedKeys &&
                 std::ranges::all_of(versions, &Version::is_packed);
  // Each row of a partial update may cost a row group's reading.
  const int64_t least_rows = job_.is_partial ? kPartialRowsForThreads : kRowsForThreads;
  const int threads = rows < least_rows ? 1 : CoreCount();
  HEADRACE_RETURN_IF_ERROR(RunTasks(versions, rows, threads));
  if (job_.inlines) HEADRACE_RETURN_IF_ERROR(EncodeInlinedRows());
  return PrepareDeletes(few, threads);
}

absl::Status Publication::PrepareReplacing(const Version& version, RowRemoval& removal) {
  job_.removal = removal_ = &removal;
  HEADRACE_RETURN_IF_ERROR(removal.Survey());
  return Prepare({&version, 1});
}

absl::Status Publication::PrepareDeletes(bool few, int threads) {
  std::map<size_t, Positions> by_place;
  for (TabletResult& tablet : tablets_) {
    for (const auto& [place, positions] : std::exchange(tablet.deletes, {})) by_place[place] |= positions;
  }
  if (removal_ == nullptr) return deletes_.Prepare(std::move(by_place), few, threads);
  for (const auto& [place, positions] : by_place)
    HEADRACE_RETURN_IF_ERROR(removal_->Include(state_->files[place].listed.id, positions));
  return removal_->WriteDeletes();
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
    const bool packed = std::ranges::all_of(versions, &Version::is_packed);
    const int64_t bytes = packed ? 8 * rows * CountLeaves(job_.columns) : kUnknownBytes;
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

absl::Status Publication::EncodeInlinedRows() {
  std::vector<BatchPtr> rows;
  for (const TabletResult& tablet : tablets_) rows.insert(rows.end(), tablet.rows.begin(), tablet.rows.end());
  if (rows.empty()) return absl::OkStatus();
  const Table& table = state_->table;
  inlined_ = InlineRows::Of(table.columns, rows).value_or(nullptr);
  if (inlined_ && inlined_->MisleadDuckDb(table.partitioning, table.columns, job_.store.catalog.dialect()))
    inlined_.reset();
  for (int i = 0; !inlined_ && i < std::ssize(tablets_); ++i) {
    if (!tablets_[i].rows.empty())
      HEADRACE_RETURN_IF_ERROR(WriteTabletFiles(job_, i, nullptr, 0, tablets_[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<AppliedEdit> Publication::Commit() {
  const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) -> absl::StatusOr<LakeEdit> {
    TableEdit edit(state_->table);
    edit.published = versions_;
    HEADRACE_RETURN_IF_ERROR(AddTo(edit, db, snapshot.id()));
    return LakeEdit::Of(std::move(edit), "the publish of committed loads");
  };
  return Apply(job_.store, plan, {&staging_});
}

absl::Status Publication::AddTo(TableEdit& edit, Connection& db, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_current, edit.creates ? true : state_->IsCurrent(db));
  if (!is_current) return RowsChanged();
  edit.deletes_all_rows = job_.replace && !edit.creates;
  HEADRACE_RETURN_IF_ERROR(removal_ != nullptr ? removal_->AddTo(edit, db, snapshot)
                                               : deletes_.AddTo(edit, db, snapshot));
  for (const TabletResult& tablet : tablets_) {
    for (const std::string& key : tablet.ended_keys) {
      const InlinedPlace& place = state_->inlined.at(key);
      edit.ended_rows.push_back({state_->inlined_tables[place.sql_table], place.row_id});
    }
    edit.added_runs.push_back(AddedRun::Of(tablet.files, tablet.indexes));
  }
  if (inlined_) edit.inlined_rows = &inlined_->cells();
  edit.deleted_keys = std::bind_front(&Publication::VisitDeletedKeys, this);
  edit.deleted_keys_expire = WallNow() + job_.options.deleted_key_retention;
  return absl::OkStatus();
}

absl::Status Publication::VisitDeletedKeys(const TableEdit::DeletedKeyVisitor& visit) const {
  const Table& table = state_->table;
  for (const TabletResult& tablet : tablets_) {
    if (!tablet.deleted_keys) continue;
    for (const BatchSource source = tablet.deleted_keys->Read();;) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
      if (!rows) break;
      HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*rows, table.key->KeyParts(job_.columns)));
      HEADRACE_ASSIGN_OR_RETURN(const Keys sequences,
                                Keys::Encode(*rows, table.key->SequenceParts(job_.columns)));
      HEADRACE_RETURN_IF_ERROR(visit(ViewsOf(keys), ViewsOf(sequences)));
    }
  }
  return absl::OkStatus();
}

void Publication::Finish(const AppliedTable& applied, int64_t snapshot) {
  const KeyCache::Key key = KeyState::CacheKey(state_->table.id);
  // A state that is not brought up to date is read anew by the next publish.
  if (job_.replace || !CatchExceptions("the lake", [&] { return UpdateState(applied, snapshot); }).ok())
    return job_.cache.Forget(key);
  job_.cache.Keep(key, state_, state_->bytes());
}

absl::Status Publication::UpdateState(const AppliedTable& applied, int64_t snapshot) {
  KeyState& state = *state_;
  deletes_.UpdateState(applied, state);
  auto file_id = applied.file_ids.begin();
  int64_t row_id = applied.first_inlined_row_id;
  for (const TabletResult& tablet : tablets_) {
    for (const std::string& key : tablet.ended_keys) state.inlined.erase(key);
    for (const BatchPtr& rows : tablet.rows) {
      HEADRACE_RETURN_IF_ERROR(state.AddInlined(*rows, job_.columns, applied.inlined_table,
                                                [&](uint32_t row) { return row_id + row; }));
      row_id += rows->num_rows();
    }
    for (size_t i = 0; i < tablet.files.size(); ++i) {
      const DataFile& file = tablet.files[i];
      LiveFile& live = state.files.emplace_back();
      live.listed = {*file_id++, state.table.folder + file.name, file.rows, file.bytes};
      live.listed.layout = RowLayout{.sorted_by = file.sorted_by};
      live.listed.partition = file.partition;
      job_.store.Locate(live.listed);
      const DataFile& index = tablet.indexes[i];
      if (!index.name.empty()) live.index = {state.table.folder + index.name, index.bytes};
    }
  }
  state.snapshot = snapshot;
  state.mark = applied.mark;
  state.published =
      std::max(state.published, versions_.back().number);  // Zero if it was published at its commit.
  return absl::OkStatus();
}

}  // namespace headrace::lake
