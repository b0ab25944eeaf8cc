#include "lake/keys/file_deletes.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "base/thread.h"
#include "lake/files/delete_file.h"

namespace headrace::lake {
namespace {

// Inlining one delete takes about as long as reading and writing this many rows of a delete file.
int64_t FileRowsPerInlinedDelete(Dialect dialect) { return dialect == Dialect::kSqlite ? 50 : 1000; }

// A new delete file repeats all the earlier deletes. Those may be this many times the ones that it adds, so
// that the cost of an upsert does not grow with its table.
constexpr int64_t kMostRepeatsPerDelete = 32;

bool IsWorthAFile(const LiveFile& file, int64_t new_deletes, int64_t inlining_row_limit) {
  if (inlining_row_limit == 0) return true;
  const int64_t added = new_deletes + static_cast<int64_t>(file.inlined_deletes.cardinality());
  return new_deletes > inlining_row_limit && added * kMostRepeatsPerDelete >= file.listed.deletes.count;
}

}  // namespace

absl::Status FileDeletes::Prepare(std::vector<TabletResult>& tablets, bool few, int threads) {
  threads_ = threads;
  std::map<size_t, Positions> by_file;
  for (TabletResult& tablet : tablets) {
    for (const auto& [place, positions] : std::exchange(tablet.deletes, {})) by_file[place] |= positions;
  }
  for (auto& [place, positions] : by_file) entries_.push_back({place, std::move(positions)});
  std::vector<Entry*> large;
  for (Entry& entry : entries_) {
    const auto count = static_cast<int64_t>(entry.positions.cardinality());
    if (!few && IsWorthAFile(job_.state.files[entry.place], count, job_.options.inlining_row_limit))
      large.push_back(&entry);
  }
  if (large.empty()) return absl::OkStatus();

  // This read may see a later state than KeyState has. That is safe, since the publish then ends in a
  // conflict.
  int64_t newest = 0;
  HEADRACE_RETURN_IF_ERROR(job_.store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(newest, ResolveSnapshot(db));
    for (Entry* entry : large) {
      const LiveFile& file = job_.state.files[entry->place];
      entry->earlier = file.listed;
      if (file.inlined_deletes.isEmpty()) continue;
      HEADRACE_ASSIGN_OR_RETURN(entry->earlier.deletes.inlined,
                                ReadInlinedDeletes(db, job_.state.table.id, file.listed.id));
    }
    return absl::OkStatus();
  }));
  for (Entry* entry : large) {
    const LiveFile& file = job_.state.files[entry->place];
    HEADRACE_ASSIGN_OR_RETURN(const auto filed, file.FiledDeletes(job_.cache, job_.state.snapshot));
    entry->filed = std::make_shared<Positions>(*filed | file.inlined_deletes | entry->positions);
  }
  return WriteFiles(large, newest + 1);
}

absl::Status FileDeletes::WriteFiles(const std::vector<Entry*>& entries, int64_t snapshot) {
  return ParallelFor(entries.size(), threads_, [&](size_t i) -> absl::Status {
    Entry& entry = *entries[i];
    HEADRACE_ASSIGN_OR_RETURN(DeleteHistory history,
                              DeleteHistory::Read(entry.earlier, entry.positions.cardinality()));
    history.Merge(DeleteHistory::Of(entry.positions, snapshot));
    HEADRACE_ASSIGN_OR_RETURN(entry.written,
                              WriteDeleteFile(entry.earlier.path, history, job_.options, job_.staging));
    return absl::OkStatus();
  });
}

absl::Status FileDeletes::AddTo(TableEdit& edit, Connection& db, int64_t snapshot) {
  // On S3, the first run of a transaction is always rolled back to copy the files. Don't rewrite stale files
  // in that run, since the next may get yet another snapshot.
  const bool may_commit = !job_.store.storage->is_remote() || job_.store.catalog.HasRunJobs();
  std::vector<Entry*> stale;
  for (Entry& entry : entries_) {
    if (!entry.written) continue;
    const auto count = static_cast<int64_t>(entry.positions.cardinality());
    const bool slow_to_rewrite =
        entry.is_stale(snapshot) && entry.written->file.rows > count * FileRowsPerInlinedDelete(db.dialect());
    // Moving inlined deletes to a file restates history, and a publish does not wait for readers.
    if (slow_to_rewrite || (!entry.earlier.deletes.inlined.empty() && !db.ExcludeOtherReaders())) {
      job_.staging.Abandon(entry.written->file.name);
      entry.written.reset();
    } else if (entry.is_stale(snapshot) && may_commit) {
      job_.staging.Abandon(entry.written->file.name);
      stale.push_back(&entry);
    }
  }
  HEADRACE_RETURN_IF_ERROR(WriteFiles(stale, snapshot));

  for (Entry& entry : entries_) {
    DeletesEdit& deletes = edit.deletes[job_.state.files[entry.place].listed.id];
    if (!entry.written) {
      deletes.inlined = DeleteHistory::Of(entry.positions, snapshot).AsInlined();
      continue;
    }
    // A file's first deletes are all of this snapshot, and so their delete file does not name it.
    if (!entry.earlier.has_deletes()) entry.written->first_snapshot = entry.written->last_snapshot = snapshot;
    deletes.file = entry.written;
    deletes.was_written_in_transaction = std::ranges::count(stale, &entry) > 0;
    if (!entry.earlier.deletes.path.empty()) deletes.replaced_files = {entry.earlier.deletes.file_id};
    if (!entry.earlier.deletes.inlined.empty()) deletes.replaces_inlined_through = snapshot;
  }
  return absl::OkStatus();
}

void FileDeletes::UpdateState(const AppliedTable& applied, KeyState& state) const {
  for (const Entry& entry : entries_) {
    LiveFile& file = state.files[entry.place];
    if (!entry.written) {
      file.inlined_deletes |= entry.positions;
      continue;
    }
    const DataFile& written = entry.written->file;
    job_.cache.Forget(file.DeletesKey());
    file.inlined_deletes = {};
    file.listed.deletes = {applied.delete_file_ids.at(file.listed.id),
                           job_.store.Absolute(state.table.folder + written.name), written.rows,
                           entry.written->first_snapshot};
    job_.cache.Keep(file.DeletesKey(), entry.filed, entry.filed->getSizeInBytes());
  }
}

}  // namespace headrace::lake
