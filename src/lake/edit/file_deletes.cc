#include "lake/edit/file_deletes.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "base/thread.h"
#include "lake/files/delete_file.h"

namespace headrace::lake {
namespace {

// Inlining one delete takes about as long as reading and writing this many rows of a delete file.
int64_t FileRowsPerInlinedDelete(Dialect dialect) { return dialect == Dialect::kSqlite ? 50 : 1000; }

}  // namespace

void FileDeletes::Inline(int64_t file_id, Positions positions) {
  Forget(file_id);
  entries_[file_id] = {std::move(positions)};
}

void FileDeletes::File(ListedFile earlier, Positions positions) {
  const int64_t file_id = earlier.id;
  Forget(file_id);
  entries_[file_id] = {std::move(positions), std::move(earlier)};
}

void FileDeletes::Forget(int64_t file_id) {
  const auto entry = entries_.extract(file_id);
  if (entry && entry.mapped().written) staging_.Abandon(entry.mapped().written->file.name);
}

absl::Status FileDeletes::Write(const FileOptions& options, int threads, int64_t snapshot) {
  options_ = options;
  threads_ = threads;
  std::vector<Entry*> missing;
  for (auto& [id, entry] : entries_) {
    if (entry.earlier && !entry.written) missing.push_back(&entry);
  }
  return WriteFiles(missing, snapshot);
}

absl::Status FileDeletes::WriteFiles(const std::vector<Entry*>& entries, int64_t snapshot) {
  return ParallelFor(entries.size(), threads_, [&](size_t i) -> absl::Status {
    Entry& entry = *entries[i];
    HEADRACE_ASSIGN_OR_RETURN(DeleteHistory history,
                              DeleteHistory::Read(*entry.earlier, entry.positions.cardinality()));
    history.Merge(DeleteHistory::Of(entry.positions, snapshot));
    HEADRACE_ASSIGN_OR_RETURN(entry.written,
                              WriteDeleteFile(entry.earlier->path, history, options_, staging_));
    return absl::OkStatus();
  });
}

absl::Status FileDeletes::AddTo(TableEdit& edit, Connection& db, int64_t snapshot) {
  // On S3, the first run of a transaction is always rolled back to copy the files. Don't rewrite stale files
  // in that run, since the next may get yet another snapshot.
  const bool may_commit = !staging_.store().storage->is_remote() || staging_.store().catalog.HasRunJobs();
  std::vector<Entry*> stale;
  for (auto& [file_id, entry] : entries_) {
    if (!entry.written) continue;
    const auto count = static_cast<int64_t>(entry.positions.cardinality());
    const bool slow_to_rewrite =
        entry.is_stale(snapshot) && entry.written->file.rows > count * FileRowsPerInlinedDelete(db.dialect());
    // Moving inlined deletes to a file restates history, and the edit does not wait for readers.
    if (slow_to_rewrite || (!entry.earlier->deletes.inlined.empty() && !db.ExcludeOtherReaders())) {
      staging_.Abandon(entry.written->file.name);
      entry.written.reset();
    } else if (entry.is_stale(snapshot) && may_commit) {
      staging_.Abandon(entry.written->file.name);
      stale.push_back(&entry);
    }
  }
  HEADRACE_RETURN_IF_ERROR(WriteFiles(stale, snapshot));

  for (auto& [file_id, entry] : entries_) {
    DeletesEdit& deletes = edit.deletes[file_id];
    if (!entry.written) {
      deletes.inlined = DeleteHistory::Of(entry.positions, snapshot).AsInlined();
      continue;
    }
    // A file's first deletes are all of this snapshot, and so their delete file does not name it.
    if (!entry.earlier->has_deletes())
      entry.written->first_snapshot = entry.written->last_snapshot = snapshot;
    deletes.file = entry.written;
    deletes.was_written_in_transaction = std::ranges::count(stale, &entry) > 0;
    if (!entry.earlier->deletes.path.empty()) deletes.replaced_files = {entry.earlier->deletes.file_id};
    if (!entry.earlier->deletes.inlined.empty()) deletes.replaces_inlined_through = snapshot;
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
