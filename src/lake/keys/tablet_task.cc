#include "lake/keys/tablet_task.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_primitive.h>

#include "base/thread.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/files/sorted_files.h"

namespace headrace::lake {
namespace {

constexpr size_t kProbesPerThread = 4096;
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

// Goes through a tablet's changes by key, and gives out the rows that are to be stored.
class Resolver {
 public:
  Resolver(const TabletJob& job, int tablet, Merger changes, TabletResult& result)
      : job_(job),
        key_(*job.state.table.key),
        tablet_(tablet),
        indexer_(IndexerOf(job)),
        changes_(std::move(changes)),
        result_(result) {}

  absl::StatusOr<BatchPtr> Next() {
    if (!std::exchange(started_, true)) HEADRACE_RETURN_IF_ERROR(Advance());
    while (ahead_) {
      if (job_.stop.stop_requested()) return StoppedError();
      HEADRACE_RETURN_IF_ERROR(Advance());
      HEADRACE_RETURN_IF_ERROR(Decide());
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr upserts, SplitWinners());
      if (upserts) return upserts;
    }
    return nullptr;
  }

 private:
  absl::Status Advance() {
    rows_ = std::move(ahead_);
    keys_ = std::move(keys_ahead_);
    HEADRACE_ASSIGN_OR_RETURN(ahead_, changes_.Next(kChangesAtOnce, indexer_.limits.cut_bytes));
    if (ahead_) {
      HEADRACE_ASSIGN_OR_RETURN(keys_ahead_, Keys::Encode(*ahead_, key_.KeyParts(job_.columns)));
    }
    return absl::OkStatus();
  }

  // Sets `wins_`, and notes the stored rows that lose.
  absl::Status Decide() {
    HEADRACE_ASSIGN_OR_RETURN(sequences_, Keys::Encode(*rows_, key_.SequenceParts(job_.columns)));
    wins_.assign(keys_.size(), 0);
    unresolved_.clear();
    for (uint32_t row = 0; row < keys_.size(); ++row) {
      // Of the changes to one key, the last has the largest sequence value, and is the latest of those.
      const bool is_last = row + 1 == keys_.size();
      const bool next_has_same_key =
          is_last ? ahead_ && keys_ahead_[0] == keys_[row] : keys_[row + 1] == keys_[row];
      if (next_has_same_key) continue;
      wins_[row] = 1;
      if (job_.replace) continue;
      const auto inlined = job_.state.inlined.find(keys_[row]);
      if (inlined == job_.state.inlined.end() ||
          (job_.removal != nullptr && job_.removal->HasInlined(inlined->second.row_id))) {
        unresolved_.emplace_back(keys_[row], row);
      } else if (CompareWithStored(row, inlined->second.sequence)) {
        result_.ended_keys.push_back(inlined->first);
      }
    }
    for (size_t i = 0; i < job_.state.files.size() && !unresolved_.empty(); ++i) {
      // A file that another program wrote may be of no tablet, and so hold any key.
      if (job_.state.files[i].listed.partition.Tablet(key_).value_or(tablet_) == tablet_)
        HEADRACE_RETURN_IF_ERROR(SearchFile(i));
    }
    return key_.sequence && !unresolved_.empty() ? SearchDeletedKeys() : absl::OkStatus();
  }

  // Whether the change beats the stored row of its key, which it does on a tie. Records that in `wins_`.
  bool CompareWithStored(uint32_t row, std::string_view stored_sequence) {
    const bool wins = sequences_[row] >= stored_sequence;
    wins_[row] = wins ? 1 : 0;
    return wins;
  }

  absl::Status SearchFile(size_t place) {
    const LiveFile& file = job_.state.files[place];
    const Positions* const removed = job_.removal != nullptr ? job_.removal->InFile(file.listed.id) : nullptr;
    if (removed != nullptr && std::cmp_equal(removed->cardinality(), file.listed.rows))
      return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const auto filed, file.FiledDeletes(job_.cache, job_.state.snapshot));
    // Each thread searches for a range of the keys. A file without a stored index gets one thread, because
    // every thread would otherwise build that index in memory.
    const size_t most_threads = file.index.path.empty() ? 1 : job_.threads;
    const size_t ranges = std::clamp<size_t>(unresolved_.size() / kProbesPerThread, 1, most_threads);
    std::vector<std::vector<uint32_t>> ended(ranges);
    std::vector<uint8_t> is_found(unresolved_.size());
    HEADRACE_RETURN_IF_ERROR(ParallelFor(ranges, job_.threads, [&](size_t range) {
      const std::span<const Probe> probes(unresolved_.data() + unresolved_.size() * range / ranges,
                                          unresolved_.data() + unresolved_.size() * (range + 1) / ranges);
      return indexer_.Search(file, probes,
                             [&](const Probe& probe, std::string_view sequence, uint32_t position) {
                               if (filed->contains(position) || file.inlined_deletes.contains(position) ||
                                   (removed != nullptr && removed->contains(position)))
                                 return;
                               is_found[&probe - unresolved_.data()] = 1;
                               if (CompareWithStored(probe.id, sequence)) ended[range].push_back(position);
                             });
    }));
    for (const std::vector<uint32_t>& positions : ended) {
      if (!positions.empty()) result_.deletes[place].addMany(positions.size(), positions.data());
    }
    std::erase_if(unresolved_,
                  [&](const Probe& probe) { return is_found[&probe - unresolved_.data()] != 0; });
    return absl::OkStatus();
  }

  // This read may see a later state than KeyState has. That is safe, since the publish then ends in a
  // conflict.
  absl::Status SearchDeletedKeys() {
    std::vector<std::string_view> keys;
    keys.reserve(unresolved_.size());
    for (const Probe& probe : unresolved_) keys.push_back(probe.key);
    return job_.store.catalog.Read([&](Connection& db) {
      return FindDeletedKeys(db, job_.state.table.id, keys, [&](size_t i, std::string_view sequence) {
        CompareWithStored(unresolved_[i].id, sequence);
      });
    });
  }

  // Returns the upserts that won, or null if none did. With a sequence column, also records the deletes that
  // won.
  absl::StatusOr<BatchPtr> SplitWinners() {
    const arrow::BooleanArray is_delete(rows_->column_data()[job_.columns.size() - 2]);
    std::vector<Pick> upserts;
    std::vector<Pick> deletes;
    for (uint32_t row = 0; row < wins_.size(); ++row) {
      if (wins_[row] != 0) (is_delete.Value(row) ? deletes : upserts).push_back({0, row});
    }
    if (key_.sequence && !deletes.empty()) {
      if (!result_.deleted_keys)
        result_.deleted_keys.emplace(job_.spill, job_.memory_bytes / 8 / key_.buckets);
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, GatherRows({&rows_, 1}, deletes));
      HEADRACE_RETURN_IF_ERROR(result_.deleted_keys->Append(std::move(rows)));
    }
    if (upserts.empty()) return nullptr;
    return upserts.size() == wins_.size() ? rows_ : GatherRows({&rows_, 1}, upserts);
  }

  const TabletJob& job_;
  const PrimaryKey& key_;
  const int tablet_;
  const Indexer indexer_;
  Merger changes_;
  TabletResult& result_;
  bool started_ = false;
  BatchPtr ahead_;  // The next batch, read early because the changes to one key may span two batches.
  Keys keys_ahead_;
  BatchPtr rows_;
  Keys keys_;
  Keys sequences_;
  std::vector<uint8_t> wins_;      // Not bits, since several threads set them.
  std::vector<Probe> unresolved_;  // The rows whose key has not been found yet.
};

}  // namespace

absl::StatusOr<TabletResult> RunTabletTask(const TabletJob& job, int tablet, BatchSource changes,
                                           int64_t bytes) {
  const PrimaryKey& key = *job.state.table.key;
  SortJob sort = {key.KeyParts(job.columns), LimitsOfTask(job), CountLeaves(job.columns),
                  [&] { return job.staging.Folder(); }, job.stop};
  for (const KeyPart& part : key.SequenceParts(job.columns)) sort.key.push_back(part);
  sort.key.push_back({IndexOfId(job.columns, kRowIdField)});
  std::vector<SortInput> inputs;
  inputs.push_back({std::move(changes), false, bytes});
  HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(sort, std::move(inputs)));
  TabletResult result;
  Resolver resolver(job, tablet, std::move(sorted.merger), result);
  if (!job.inlines) {
    HEADRACE_RETURN_IF_ERROR(WriteTabletFiles(job, tablet, [&] { return resolver.Next(); }, bytes, result));
    return result;
  }
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, resolver.Next());
    if (!rows) return result;
    result.rows.push_back(std::move(rows));
  }
}

absl::Status WriteTabletFiles(const TabletJob& job, int tablet, BatchSource rows, int64_t bytes,
                              TabletResult& result) {
  const Table& table = job.state.table;
  SortedWrite write = {job.columns,        FirstColumns(table.columns.size()),
                       FileOrderOf(table), job.options,
                       LimitsOfTask(job),  job.stop};
  const Partition bucket = {std::make_shared<const Partitioning>(WithTablets({}, table.key, table.columns)),
                            {absl::StrCat(tablet)}};
  HEADRACE_RETURN_IF_ERROR(write.PartitionFor(table, bucket));
  HEADRACE_ASSIGN_OR_RETURN(
      SortedFiles written,
      WriteSorted(write, {{std::move(rows), write.sort == KeyOrder(*table.key), bytes}}, job.staging));
  result.files = std::move(written.files);
  HEADRACE_ASSIGN_OR_RETURN(result.indexes, IndexerOf(job).WriteForStaged(result.files));
  return absl::OkStatus();
}

}  // namespace headrace::lake
