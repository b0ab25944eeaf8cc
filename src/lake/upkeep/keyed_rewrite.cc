#include "lake/upkeep/keyed_rewrite.h"

#include <algorithm>
#include <roaring/roaring64map.hh>

#include <absl/container/flat_hash_map.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/files/delete_file.h"
#include "lake/keys/file_index.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {
namespace {

constexpr int kMostCatchUps = 4;
// The most deletes to carry over inside the transaction. Each takes a row of the catalog, written while all
// other commits wait.
constexpr int64_t kMostDeletesInTransaction = 65536;

// The snapshots that deleted some rows, by row id.
class DeletedRowIds {
 public:
  void Add(uint64_t id, int64_t snapshot) {
    if (hashed_.size() < kMostHashed) {
      hashed_[id] = snapshot;
    } else {
      rest_.add(id);
      rest_snapshots_.emplace_back(id, snapshot);
    }
  }
  // Call it between the last Add and the first Find.
  void Finish() { std::ranges::sort(rest_snapshots_); }

  std::optional<int64_t> Find(uint64_t id) const {
    if (const auto found = hashed_.find(id); found != hashed_.end()) return found->second;
    if (rest_snapshots_.empty() || !rest_.contains(id)) return std::nullopt;
    return std::ranges::lower_bound(rest_snapshots_, std::pair(id, int64_t{0}))->second;
  }
  uint64_t size() const { return hashed_.size() + rest_snapshots_.size(); }

 private:
  // Ids beyond this many go to a bitmap and a sorted list. A hash map is quicker, but takes up to 40 bytes
  // for each.
  static constexpr size_t kMostHashed = 200'000;

  absl::flat_hash_map<uint64_t, int64_t> hashed_;
  roaring::Roaring64Map rest_;
  std::vector<std::pair<uint64_t, int64_t>> rest_snapshots_;
};

// The files that are being replaced, with their deletes at one snapshot.
struct OldFiles {
  int64_t CountDeletes() const {
    int64_t count = 0;
    for (const ListedFile& file : files) count += file.deletes.count + std::ssize(file.deletes.inlined);
    return count;
  }

  std::vector<ListedFile> files;
  int64_t snapshot = 0;
  std::map<int64_t, Positions> deleted;  // By id.
};

// Lists the same files at the newest snapshot. Leaves `deleted` as it was, for MapNewDeletes to update.
absl::StatusOr<OldFiles> ListAgain(Connection& db, const Store& store, const Table& table,
                                   const OldFiles& old) {
  OldFiles now = {.deleted = old.deleted};
  HEADRACE_ASSIGN_OR_RETURN(now.snapshot, ResolveSnapshot(db));
  if (now.snapshot == old.snapshot) return old;
  std::vector<int64_t> ids(old.files.size());
  std::ranges::transform(old.files, ids.begin(), &ListedFile::id);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<ListedFile> live, ListFiles(db, table, now.snapshot, ids));
  for (const ListedFile& file : old.files) {
    HEADRACE_ASSIGN_OR_RETURN(const ListedFile* found, FindAgain(live, file));
    store.Locate(now.files.emplace_back(*found));
  }
  return now;
}

// Calls `visit` with the position and the id of each row, whether it is deleted or not.
template <typename Visit>
absl::Status EachRowId(const ListedFile& file, int64_t snapshot, Visit visit) {
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, ReadPlan::Make({RowIdColumn()}, snapshot, kNarrowBatchBytes));
  plan->ignores_deletes = true;
  const BatchSource source = ReadFile(plan, file);
  for (int64_t position = 0;;) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
    if (!rows) return absl::OkStatus();
    for (const int64_t id : std::span(rows->column_data()[0]->GetValues<int64_t>(1), rows->num_rows()))
      visit(position++, static_cast<uint64_t>(id));
  }
}

// Finds the rows that were deleted from the old files between `before` and `after`, and returns their
// positions in each of `written`. Brings `after.deleted` up to date.
absl::StatusOr<std::vector<DeleteHistory>> MapNewDeletes(const OldFiles& before, OldFiles& after,
                                                         const std::vector<ListedFile>& written) {
  DeletedRowIds ids;
  for (size_t i = 0; i < before.files.size(); ++i) {
    const ListedFile& file = after.files[i];
    if (before.files[i].deletes == file.deletes) continue;
    HEADRACE_ASSIGN_OR_RETURN(const DeleteHistory all, DeleteHistory::Read(file));
    const Positions& known = before.deleted.at(file.id);
    size_t next = 0;
    HEADRACE_RETURN_IF_ERROR(EachRowId(file, after.snapshot, [&](int64_t position, uint64_t id) {
      if (next == all.size() || all.position(next) != position) return;
      if (!known.contains(all.position(next))) ids.Add(id, all.snapshot(next));
      ++next;
    }));
    after.deleted[file.id] = all.AllPositions();
  }
  ids.Finish();
  std::vector<DeleteHistory> deletes(written.size());
  uint64_t found = 0;
  for (size_t i = 0; i < written.size() && ids.size() > 0; ++i) {
    HEADRACE_RETURN_IF_ERROR(EachRowId(written[i], after.snapshot, [&](int64_t position, uint64_t id) {
      if (const std::optional<int64_t> snapshot = ids.Find(id))
        deletes[i].Append(static_cast<uint32_t>(position), *snapshot);
    }));
    found += deletes[i].size();
  }
  if (found == ids.size()) return deletes;
  return absl::InternalError("a compaction lost track of a deleted row, and was given up");
}

// Commits the compaction of one tablet, in one or more tries. Each try holds the table's turn. It first maps
// the deletes since `seen_` to the new files (`carried_`), outside the transaction. The transaction then maps
// what other processes have published in the meantime. `seen_` and `carried_` last from one try to the next.
class TabletCommit {
 public:
  TabletCommit(TabletRewrite rewrite, Staging& staging)
      : rewrite_(std::move(rewrite)),
        store_(staging.store()),
        table_(rewrite_.state.table),
        staging_(staging),
        seen_{.snapshot = rewrite_.state.snapshot, .deleted = std::move(rewrite_.deleted)},
        carried_(rewrite_.written.size()),
        delete_files_(rewrite_.written.size()) {
    for (const ListedFile* file : rewrite_.old) seen_.files.push_back(*file);
    for (const DataFile& file : rewrite_.written) written_.push_back(StagedFile(store_, staging.id(), file));
  }

  absl::Status Run() {
    const RewriteOptions& options = rewrite_.maintenance.options;
    const Indexer indexer = {store_,
                             rewrite_.maintenance.store.publisher.cache(),
                             table_,
                             staging_,
                             rewrite_.state.snapshot,
                             SortLimits::For(options.memory_bytes, options.threads),
                             options.stop};
    HEADRACE_ASSIGN_OR_RETURN(indexes_, indexer.WriteForStaged(rewrite_.written));
    // A try holds the table's turn, so only other processes can publish while this runs.
    const auto before_try = [this] {
      HEADRACE_RETURN_IF_ERROR(CatchUp());
      return WriteDeleteFiles();
    };
    return rewrite_.maintenance.Commit(table_, staging_, rewrite_.merges,
                                       std::bind_front(&TabletCommit::FillEdit, this), before_try);
  }

 private:
  // Carries over new deletes, and repeats that while other processes keep publishing. The transaction will
  // then most likely find nothing left to do.
  absl::Status CatchUp() {
    bool behind = true;
    for (int round = 0; behind && round < kMostCatchUps; ++round) {
      HEADRACE_ASSIGN_OR_RETURN(OldFiles now, store_.catalog.Get([&](Connection& db) {
        return ListAgain(db, store_, table_, seen_);
      }));
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<DeleteHistory> more, MapNewDeletes(seen_, now, written_));
      for (size_t i = 0; i < more.size(); ++i) carried_[i].Merge(more[i]);
      behind = !std::ranges::all_of(more, &DeleteHistory::empty);
      seen_ = std::move(now);
    }
    return absl::OkStatus();
  }

  // The files of a rewrite begin at its own snapshot, and so do all the deletes that they get.
  DeleteHistory AsStored(const DeleteHistory& deletes, int64_t own_snapshot) const {
    return rewrite_.merges ? deletes : DeleteHistory::Of(deletes.AllPositions(), own_snapshot);
  }

  absl::Status WriteDeleteFiles() {
    HEADRACE_ASSIGN_OR_RETURN(const FileOptions options, FileOptions::From(table_.options));
    for (size_t i = 0; i < carried_.size(); ++i) {
      std::optional<DeleteFile>& deletes = delete_files_[i];
      const int64_t count = std::ssize(carried_[i]);
      if (count <= options.inlining_row_limit || (deletes && deletes->file.rows == count)) continue;
      if (deletes) staging_.Abandon(deletes->file.name);
      HEADRACE_ASSIGN_OR_RETURN(deletes,
                                WriteDeleteFile(store_.Absolute(table_.folder + rewrite_.written[i].name),
                                                AsStored(carried_[i], 0), options, staging_));
    }
    return absl::OkStatus();
  }

  absl::Status FillEdit(Connection& db, int64_t snapshot, TableEdit& edit) {
    HEADRACE_ASSIGN_OR_RETURN(OldFiles last, ListAgain(db, store_, table_, seen_));
    if (last.CountDeletes() - seen_.CountDeletes() > kMostDeletesInTransaction) return RowsChanged();
    // This reads files inside the transaction, but only if another process has published since CatchUp. To
    // start again in that case might never end.
    HEADRACE_ASSIGN_OR_RETURN(std::vector<DeleteHistory> inlined, MapNewDeletes(seen_, last, written_));
    HEADRACE_RETURN_IF_ERROR(rewrite_.swap_files(db, snapshot, edit));
    for (size_t i = 0; i < written_.size(); ++i) {
      AddedFile& added = edit.added_runs.back().files[i];
      added.index = indexes_[i];
      std::optional<DeleteFile>& file = added.deletes.file = delete_files_[i];
      if (file && !rewrite_.merges) file->first_snapshot = file->last_snapshot = snapshot;
      if (!file) inlined[i].Merge(carried_[i]);
      added.deletes.inlined = AsStored(inlined[i], snapshot).AsInlined();
    }
    return absl::OkStatus();
  }

  TabletRewrite rewrite_;
  Store& store_;
  const Table& table_;
  Staging& staging_;
  OldFiles seen_;
  // One of each for each file that has been written.
  std::vector<ListedFile> written_;
  std::vector<DataFile> indexes_;
  std::vector<DeleteHistory> carried_;
  std::vector<std::optional<DeleteFile>> delete_files_;  // With all of `carried_`, unless those are few.
};

}  // namespace

absl::StatusOr<const ListedFile*> FindAgain(const std::vector<ListedFile>& live, const ListedFile& file) {
  const ListedFile* const found = FindFile(live, file.id);
  if (found == nullptr) return RowsChanged();
  return found;
}

absl::Status CommitTabletRewrite(TabletRewrite rewrite, Staging& staging) {
  return TabletCommit(std::move(rewrite), staging).Run();
}

}  // namespace headrace::lake
