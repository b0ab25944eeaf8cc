#include "lake/keys/publisher.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"
#include "lake/edit/apply.h"
#include "lake/keys/publication.h"

namespace headrace::lake {
namespace {

// The most rows in one publish of a table with a sequence column. There each delete becomes a row of the
// catalog, and all other commits wait while those are written.
constexpr int64_t kMostSequencedRows = 131072;

// Drops the versions beyond the first `rows` rows. Always keeps the versions that a later replace has
// superseded, and the first one after them, which is that replace.
void KeepFirstRows(std::vector<Version>& versions, int64_t rows) {
  auto end = std::ranges::find(versions, false, &Version::superseded);
  for (rows -= end++->rows; end != versions.end() && end->rows <= rows; ++end) rows -= end->rows;
  versions.erase(end, versions.end());
}

// Writes and lists the index of a large file that has none, because another program wrote the file or its
// index was damaged.
absl::Status StoreMissingIndex(Store& store, KeyCache& cache, const KeyState& state, const LiveFile& file,
                               size_t memory_bytes, const std::stop_token& stop) {
  const Table& table = state.table;
  Staging staging(store);
  const Indexer indexer = {store, cache, table, staging, state.snapshot, SortLimits::For(memory_bytes, 0),
                           stop};
  HEADRACE_ASSIGN_OR_RETURN(const DataFile index, indexer.Write(file.WithAllDeletes()));
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(const auto indexes, ListIndexes(db, table.id));
    if (indexes.contains(file.listed.id)) return RowsChanged();
    TableEdit edit(table);
    edit.added_indexes[file.listed.id] = index;
    return LakeEdit::Of(std::move(edit));
  };
  return Apply(store, plan, {&staging}).status();
}

}  // namespace

Publisher::Publisher(Store& store)
    : store_(store),
      max_threads_(std::clamp(CoreCount() / 2, 2, 4)),
      memory_bytes_(std::max<size_t>(store.options.key_memory_bytes / 2 / max_threads_, 1 << 20)),
      cache_(store.options.key_memory_bytes / 2),
      watcher_(store, [this](int64_t table_id) { Schedule(table_id); }) {}

Publisher::~Publisher() {
  watcher_.Stop();
  std::vector<std::thread> threads;
  {
    const MutexLock lock(mutex_);
    stop_.request_stop();
    threads.swap(threads_);
  }
  work_is_due_.NotifyAll();
  for (std::thread& thread : threads) thread.join();
}

absl::Status Publisher::Admit(int64_t table_id, const Waker& waker) {
  const MutexLock lock(mutex_);
  Work& work = tables_[table_id];
  if (!IsFull(work)) return absl::OkStatus();
  if (!work.failure.ok() && SteadyNow() - work.failing_since >= store_.options.busy_timeout) {
    return absl::UnavailableError(absl::StrCat(work.committed - work.published,
                                               " earlier commits to the table cannot be published yet, so "
                                               "nothing was loaded: ",
                                               MessageOf(work.failure)));
  }
  ++stats_.writer_waits;
  if (waker) work.blocked.push_back(waker);
  return Blocked();
}

void Publisher::Schedule(int64_t table_id, const KeyProgress& progress, int64_t loads) {
  const MutexLock lock(mutex_);
  Work& work = tables_[table_id];
  if (loads > 0) work.pacer.NoteCommit(progress.committed, loads);
  work.committed = std::max(work.committed, progress.committed);
  work.published = std::max(work.published, progress.published);
  if (work.due == absl::InfiniteFuture()) work.due = SteadyNow();
  const auto busy = std::ranges::count_if(tables_, [](const auto& table) {
    return table.second.running || table.second.due != absl::InfiniteFuture();
  });
  if (threads_.size() < std::min<size_t>(busy, max_threads_)) {
    // If the thread cannot be started, the next call tries again.
    IgnoreExceptions([&] {
      mutex_.AssumeHeld();
      threads_.push_back(StartThread(absl::StrCat("hr-publish-", threads_.size()), [this] { Run(); }));
    });
  }
  if (!work.running) work_is_due_.NotifyOne();
}

bool Publisher::IsFull(const Work& work) const {
  return work.committed - work.published >= std::max(store_.options.max_waiting_versions, 1);
}

bool Publisher::IsIdle(const Work& work, absl::Time now) {
  const bool is_in_use = work.running || work.turns_ended < work.turns_given || !work.blocked.empty();
  const bool has_work =
      work.due != absl::InfiniteFuture() || work.published < work.committed || !work.failure.ok();
  return !is_in_use && !has_work && work.pacer.EarliestStart() <= now;
}

absl::Time Publisher::StartOf(const Work& work) const {
  if (work.running) return absl::InfiniteFuture();
  return IsFull(work) ? work.due : std::max(work.due, work.pacer.EarliestStart());
}

void Publisher::Run() {
  MutexLock lock(mutex_);
  while (!stop_.stop_requested()) {
    const auto due = [this](const auto& table) { return StartOf(table.second); };
    const auto next = std::ranges::min_element(tables_, {}, due);
    const absl::Time start = next == tables_.end() ? absl::InfiniteFuture() : due(*next);
    if (const absl::Duration wait = start - SteadyNow(); wait > absl::ZeroDuration()) {
      work_is_due_.WaitFor(mutex_, wait);
      continue;
    }
    auto& [table_id, work] = *next;
    work.running = true;
    work.due = absl::InfiniteFuture();
    lock.Unlock();
    {
      const std::shared_ptr<void> turn = TakeTurn(table_id);
      PublishSome(table_id).IgnoreError();  // PublishSome has recorded any error in `work`.
    }
    lock.Lock();
    work.running = false;
    if (!work.failure.ok()) {
      work.due = SteadyNow() + work.backoff.Next();
    } else if (work.published < work.committed) {
      work.due = SteadyNow();
    }
  }
}

absl::Status Publisher::Drain(int64_t table_id) {
  const std::shared_ptr<void> turn = TakeTurn(table_id);
  return DrainInTurn(table_id);
}

absl::Status Publisher::DrainInTurn(int64_t table_id) {
  std::optional<int64_t> wanted;
  for (int conflicts = 0;;) {
    const absl::StatusOr<KeyProgress> progress = PublishSome(table_id);
    if (IsConflict(progress.status()) && ++conflicts < kMaxConflictsInARow) continue;
    // Hand what is left to the background threads. Writers that Admit has blocked rely on someone to keep
    // trying.
    if (!progress.ok() || progress->waiting() > 0) Schedule(table_id);
    HEADRACE_RETURN_IF_ERROR(progress.status());
    conflicts = 0;
    wanted = wanted.value_or(progress->committed);
    if (progress->published >= wanted || progress->waiting() == 0) return absl::OkStatus();
  }
}

absl::StatusOr<KeyProgress> Publisher::PublishSome(int64_t table_id) {
  MutexLock lock(mutex_);
  const int64_t known = tables_[table_id].committed;
  lock.Unlock();
  KeyProgress progress;
  const absl::Status status = CatchExceptions("publishing", [&] { return TryToPublish(table_id, progress); });
  // The count falls only when the table is dropped. Nothing is then left to wait for.
  if (status.ok() && progress.committed < known) progress = {known, known};
  Record(table_id, progress, status);
  HEADRACE_RETURN_IF_ERROR(status);
  return progress;
}

absl::Status Publisher::TryToPublish(int64_t table_id, KeyProgress& progress) {
  // Check ownership before doing any work. The first check also migrates an old catalog.
  HEADRACE_RETURN_IF_ERROR(store_.ownership.CheckForWriting());
  const absl::Time start = SteadyNow();
  std::shared_ptr<KeyState> state;
  std::vector<Version> versions;
  HEADRACE_RETURN_IF_ERROR(store_.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(progress, ReadKeyProgress(db, table_id));
    if (progress.waiting() == 0) return absl::OkStatus();
    // The rest of the memory is for decoding and sorting them.
    HEADRACE_ASSIGN_OR_RETURN(versions, ReadVersions(db, table_id, static_cast<int64_t>(memory_bytes_ / 4)));
    HEADRACE_ASSIGN_OR_RETURN(state, KeyState::Newest(db, store_, cache_, table_id,
                                                      std::ranges::any_of(versions, &Version::replace)));
    return absl::OkStatus();
  }));
  if (progress.waiting() == 0) return absl::OkStatus();
  if (!state) {  // Another program has dropped the table.
    progress = {};
    return store_.catalog.Write([&](Connection& db) { return ForgetPrimaryKey(db, table_id); });
  }
  if (versions.empty()) return absl::DataLossError("the catalog has lost a version that had committed");
  if (state->table.key->sequence) KeepFirstRows(versions, kMostSequencedRows);

  Publication publication(store_, cache_, state, memory_bytes_, stop_.get_token());
  HEADRACE_RETURN_IF_ERROR(Prepare(publication, *state, versions));
  HEADRACE_ASSIGN_OR_RETURN(const AppliedEdit applied, publication.Commit());
  progress.published = versions.back().number;
  // Pace the next publish only if this one took all the versions. A backlog should not wait.
  if (const MutexLock lock(mutex_); progress.waiting() == 0)
    tables_[table_id].pacer.NoteEnd(start, SteadyNow());
  watcher_.Wake();
  publication.Finish(applied.tables[0], applied.snapshot);
  for (const Version& version : versions) {
    for (size_t i = 0; i < version.files.size(); ++i) {
      const std::string& id = version.files[i].staging_id;
      if (i == 0 || id != version.files[i - 1].staging_id) RemoveStaging(store_, id);
    }
  }
  const MutexLock lock(mutex_);
  ++stats_.publishes;
  stats_.versions_published += versions.size();
  return absl::OkStatus();
}

absl::StatusOr<bool> Publisher::StoreMissingIndexes(const KeyState& state) {
  bool any = false;
  for (const LiveFile& file : state.files) {
    if (!file.index.path.empty() || !NeedsStoredIndex(state.table, file.listed.rows, file.listed.bytes))
      continue;
    any = true;
    cache_.Forget(KeyState::CacheKey(state.table.id));
    HEADRACE_RETURN_IF_ERROR(
        StoreMissingIndex(store_, cache_, state, file, memory_bytes_, stop_.get_token()));
  }
  return any;
}

absl::Status Publisher::Prepare(Publication& publication, const KeyState& state,
                                std::span<const Version> versions) {
  const bool replace = std::ranges::any_of(versions, &Version::replace);
  HEADRACE_ASSIGN_OR_RETURN(const bool indexed, replace ? false : StoreMissingIndexes(state));
  if (indexed) return RowsChanged();
  absl::Status status = publication.Prepare(versions);
  if (status.ok() || absl::IsInvalidArgument(status) || stop_.stop_requested()) return status;
  // Drop the cached state: a file may have moved, which makes no snapshot and so escapes IsCurrent.
  cache_.Forget(KeyState::CacheKey(state.table.id));
  // Report a conflict if the table has changed. A file may be missing only because another process has
  // published these versions, or has compacted and expired.
  HEADRACE_ASSIGN_OR_RETURN(const bool current,
                            store_.catalog.Get([&](Connection& db) { return state.IsCurrent(db); }));
  if (!current) return RowsChanged();
  const std::optional<int64_t> file_id = FileWithBadIndex(status);
  if (!file_id) return status;
  cache_.ForgetFiles({*file_id});
  HEADRACE_RETURN_IF_ERROR(store_.catalog.Write([&](Connection& db) { return ForgetIndex(db, *file_id); }));
  return status;
}

void Publisher::Record(int64_t table_id, const KeyProgress& progress, const absl::Status& status) {
  std::vector<Waker> wakers;
  {
    const MutexLock lock(mutex_);
    Work& work = tables_[table_id];
    work.committed = std::max(work.committed, progress.committed);
    work.published = std::max(work.published, progress.published);
    work.pacer.NoteVisible(work.published);
    const bool failed = !status.ok() && !IsConflict(status);
    if (work.failure.ok()) work.failing_since = SteadyNow();  // The attempt before this one succeeded.
    work.failure = failed ? status : absl::OkStatus();
    if (!failed) work.backoff.Reset();
    stats_.failures += failed ? 1 : 0;
    stats_.conflicts += IsConflict(status) ? 1 : 0;
    wakers.swap(work.blocked);
  }
  watcher_.Wake(std::move(wakers));
}

std::shared_ptr<void> Publisher::TakeTurn(int64_t table_id) {
  MutexLock lock(mutex_);
  Work& work = tables_[table_id];
  const uint64_t ticket = work.turns_given++;
  while (work.turns_ended != ticket) turn_has_ended_.Wait(mutex_);
  lock.Unlock();
  return std::shared_ptr<Work>(&work, [this](Work* ended) {
    const MutexLock ending(mutex_);
    ++ended->turns_ended;
    turn_has_ended_.NotifyAll();
    std::erase_if(tables_, [now = SteadyNow()](const auto& table) { return IsIdle(table.second, now); });
  });
}

absl::Status Publisher::FailureOf(int64_t table_id) {
  const MutexLock lock(mutex_);
  const auto table = tables_.find(table_id);
  return table == tables_.end() ? absl::OkStatus() : table->second.failure;
}

size_t Publisher::tracked_tables() {
  const MutexLock lock(mutex_);
  return tables_.size();
}

PublishStats Publisher::stats() {
  PublishStats stats;
  {
    const MutexLock lock(mutex_);
    stats = stats_;
    for (const auto& [id, work] : tables_) stats.waiting_versions += work.committed - work.published;
  }
  stats.index_memory_bytes = cache_.used();
  stats.index_bytes_read = cache_.index_bytes_read;
  stats.rows_indexed = cache_.rows_indexed;
  return stats;
}

}  // namespace headrace::lake
