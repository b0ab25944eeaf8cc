#include "lake/keys/tablet_task.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "lake/files/sorted_files.h"
#include "lake/keys/fold.h"
#include "lake/keys/kept_values.h"
#include "lake/keys/stored_rows.h"
#include "lake/keys/versions.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

constexpr int64_t kChangesAtOnce = 65536;

// The sort order of the new files. A table without one gets key order, which is safe because row ids are
// given afterwards.
SortColumns FileOrderOf(const Table& table) {
  const SortColumns sort = ResolveSort(table.sort, table.columns).value_or(SortColumns());
  return sort.empty() ? KeyOrder(*table.key) : sort;
}

// Rows are sorted by key, and once more if the files have another order, or the user's partitions. Two real
// sorts get half the memory each. If the orders are the same, the second only merges, and needs little.
SortLimits LimitsOfTask(const TabletJob& job) {
  const Table& table = job.state.table;
  return SortLimits::For(
      FileOrderOf(table) == KeyOrder(*table.key) && WithoutTablets(table.partitioning, table.key).empty()
          ? job.memory_bytes / 5 * 4
          : job.memory_bytes / 2,
      job.threads);
}

Indexer IndexerOf(const TabletJob& job) {
  return {job.store,          job.cache,         job.state.table, job.staging,
          job.state.snapshot, LimitsOfTask(job), job.stop};
}

// Goes through a tablet's changes by key and then in commit order, and gives out the rows that are to be
// stored. The result is the same as if each change had been published by itself: one whose sequence value is
// below that of the key's latest row or delete is dropped, and the others are folded.
class Resolver {
 public:
  Resolver(const TabletJob& job, int tablet, Merger changes, TabletResult& result, KeptValues& kept)
      : job_(job),
        key_(*job.state.table.key),
        tablet_(tablet),
        indexer_(IndexerOf(job)),
        changes_(std::move(changes)),
        result_(result),
        kept_(kept) {}

  absl::StatusOr<BatchPtr> Next() {
    if (!std::exchange(started_, true)) HEADRACE_RETURN_IF_ERROR(Advance());
    while (ahead_) {
      if (job_.stop.stop_requested()) return StoppedError();
      HEADRACE_RETURN_IF_ERROR(Advance());
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr upserts, Resolve());
      if (upserts) return upserts;
    }
    return nullptr;
  }

 private:
  absl::Status Advance() {
    rows_ = std::move(ahead_);
    keys_ = std::move(keys_ahead_);
    HEADRACE_ASSIGN_OR_RETURN(ahead_, changes_.Next(kChangesAtOnce, indexer_.limits.cut_bytes));
    if (!ahead_) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(keys_ahead_, Keys::Encode(*ahead_, key_.KeyParts(job_.columns)));
    return absl::OkStatus();
  }

  // Returns the upserts that are left of `rows_`, or null if none is.
  absl::StatusOr<BatchPtr> Resolve() {
    std::vector<std::string_view> distinct_keys;
    std::vector<uint32_t> starts;  // The first row of each, and then the end.
    for (uint32_t row = 0; row < keys_.size(); ++row) {
      if (row > 0 && keys_[row] == keys_[row - 1]) continue;
      distinct_keys.push_back(keys_[row]);
      starts.push_back(row);
    }
    starts.push_back(keys_.size());
    const bool last_key_goes_on = ahead_ && keys_ahead_[0] == distinct_keys.back();

    HEADRACE_ASSIGN_OR_RETURN(const std::vector<StoredRow> stored,
                              FindStoredRows(job_, tablet_, indexer_, distinct_keys));
    HEADRACE_ASSIGN_OR_RETURN(const Keys sequences, Keys::Encode(*rows_, key_.SequenceParts(job_.columns)));
    Fold fold(job_, rows_);
    std::vector<Pick> upserts;
    std::vector<Pick> deletes;
    std::vector<uint32_t> changes;
    std::map<size_t, std::vector<uint32_t>> ended;  // Positions, by place in KeyState::files.
    std::optional<uint32_t> unfinished;
    for (size_t i = 0; i < distinct_keys.size(); ++i) {
      changes.clear();
      std::string_view highest = stored[i].sequence;
      for (uint32_t row = starts[i]; row < starts[i + 1]; ++row) {
        if (key_.sequence && sequences[row] < highest) continue;
        highest = sequences[row];
        changes.push_back(row);
      }
      if (changes.empty()) continue;

      const uint32_t row = fold.size();
      fold.Add(changes);
      if (last_key_goes_on && i + 1 == distinct_keys.size()) {
        unfinished = row;
        break;
      }
      (fold.IsDelete(row) ? deletes : upserts).push_back({0, row});
      if (stored[i].inlined != nullptr) result_.ended_keys.emplace_back(distinct_keys[i]);
      if (stored[i].file >= 0) ended[stored[i].file].push_back(stored[i].position);
      if (job_.is_partial && stored[i].exists() && !fold.KeptBy(row).empty())
        kept_.Add(stored[i], fold.KeptBy(row));
    }
    for (const auto& [place, positions] : ended)
      result_.deletes[place].addMany(positions.size(), positions.data());
    if (fold.size() == 0) return nullptr;

    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr folded, fold.Finish());
    if (unfinished) HEADRACE_RETURN_IF_ERROR(PutBeforeNextBatch(folded, *unfinished));
    if (key_.sequence && !deletes.empty()) HEADRACE_RETURN_IF_ERROR(NoteDeletedKeys(folded, deletes));
    if (upserts.empty()) return nullptr;
    return upserts.size() == fold.size() ? folded : GatherRows({&folded, 1}, upserts);
  }

  absl::Status PutBeforeNextBatch(const BatchPtr& rows, uint32_t row) {
    std::vector<Pick> picks = {{0, row}};
    for (uint32_t next = 0; next < keys_ahead_.size(); ++next) picks.push_back({1, next});
    const BatchPtr both[] = {rows, ahead_};
    HEADRACE_ASSIGN_OR_RETURN(ahead_, GatherRows(both, picks));
    HEADRACE_ASSIGN_OR_RETURN(keys_ahead_, Keys::Encode(*ahead_, key_.KeyParts(job_.columns)));
    return absl::OkStatus();
  }

  absl::Status NoteDeletedKeys(const BatchPtr& rows, std::span<const Pick> deletes) {
    if (!result_.deleted_keys) result_.deleted_keys.emplace(job_.spill, job_.memory_bytes / 8 / key_.buckets);
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr deleted, GatherRows({&rows, 1}, deletes));
    return result_.deleted_keys->Append(std::move(deleted));
  }

  const TabletJob& job_;
  const PrimaryKey& key_;
  const int tablet_;
  const Indexer indexer_;
  Merger changes_;
  TabletResult& result_;
  KeptValues& kept_;

  bool started_ = false;
  BatchPtr ahead_;  // The next batch, read early because the changes to one key may span two batches.
  Keys keys_ahead_;
  BatchPtr rows_;
  Keys keys_;
};

// Holds the new rows to be inlined, or else writes them to files.
absl::Status StoreRows(const TabletJob& job, int tablet, BatchSource rows, int64_t bytes,
                       TabletResult& result) {
  // A few small updates may keep values that are far too large for the catalog.
  int64_t room = job.is_partial ? kMaxPackedWeight / job.state.table.key->buckets : INT64_MAX;
  while (job.inlines && room >= 0) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr batch, rows());
    if (!batch) return absl::OkStatus();
    room -= BytesOf(*batch);
    result.rows.push_back(std::move(batch));
  }
  return WriteTabletFiles(job, tablet, std::move(rows), bytes, result);
}

}  // namespace

absl::StatusOr<TabletResult> RunTabletTask(const TabletJob& job, int tablet, BatchSource changes,
                                           int64_t bytes) {
  const PrimaryKey& key = *job.state.table.key;
  SortJob sort = {key.KeyParts(job.columns), LimitsOfTask(job), CountLeaves(job.columns),
                  [&] { return job.staging.Folder(); }, job.stop};
  sort.key.push_back({IndexOfId(job.columns, kRowIdField)});
  std::vector<SortInput> inputs;
  inputs.push_back({std::move(changes), false, bytes});
  HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(sort, std::move(inputs)));

  TabletResult result;
  KeptValues kept(job);
  std::optional<Resolver> resolver(std::in_place, job, tablet, std::move(sorted.merger), result, kept);
  if (!job.is_partial) {
    HEADRACE_RETURN_IF_ERROR(StoreRows(job, tablet, [&] { return resolver->Next(); }, bytes, result));
    return result;
  }

  RowBuffer updates(job.spill, static_cast<int64_t>(job.memory_bytes / 4));
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, resolver->Next());
    if (!rows) break;
    HEADRACE_RETURN_IF_ERROR(updates.Append(std::move(rows)));
  }
  resolver.reset();  // Its memory goes to the sort of the stored rows.
  HEADRACE_ASSIGN_OR_RETURN(BatchSource rows, kept.Complete(updates.Read(), sort.limits));
  HEADRACE_RETURN_IF_ERROR(StoreRows(job, tablet, std::move(rows), kUnknownBytes, result));
  return result;
}

absl::Status WriteTabletFiles(const TabletJob& job, int tablet, BatchSource rows, int64_t bytes,
                              TabletResult& result) {
  std::vector<BatchSource> sources;
  for (BatchPtr& held : std::exchange(result.rows, {})) sources.push_back(SourceOf(std::move(held)));
  if (rows) sources.push_back(std::move(rows));

  const Table& table = job.state.table;
  SortedWrite write = {job.columns,        FirstColumns(table.columns.size()),
                       FileOrderOf(table), job.options,
                       LimitsOfTask(job),  job.stop};
  const Partition bucket = {std::make_shared<const Partitioning>(WithTablets({}, table.key, table.columns)),
                            {absl::StrCat(tablet)}};
  HEADRACE_RETURN_IF_ERROR(write.PartitionFor(table, bucket));
  HEADRACE_ASSIGN_OR_RETURN(
      SortedFiles written,
      WriteSorted(write, {{Concatenated(std::move(sources)), write.sort == KeyOrder(*table.key), bytes}},
                  job.staging));
  result.files = std::move(written.files);
  HEADRACE_ASSIGN_OR_RETURN(result.indexes, IndexerOf(job).WriteForStaged(result.files));
  return absl::OkStatus();
}

}  // namespace headrace::lake
