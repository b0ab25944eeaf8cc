#include "lake/keys/stored_rows.h"

#include <algorithm>

#include "base/thread.h"
#include "lake/catalog/deleted_keys.h"

namespace headrace::lake {
namespace {

constexpr size_t kProbesPerThread = 4096;

// Looks in one place after another, each time only for the keys that have not been found yet.
class RowSearch {
 public:
  RowSearch(const TabletJob& job, const Indexer& indexer, std::vector<StoredRow>& found)
      : job_(job), indexer_(indexer), found_(found) {}

  bool done() const { return unresolved_.empty(); }

  void SearchInlined(std::span<const std::string_view> keys) {
    unresolved_.reserve(keys.size());
    for (uint32_t i = 0; i < keys.size(); ++i) {
      const auto inlined = job_.state.inlined.find(keys[i]);
      if (inlined == job_.state.inlined.end() ||
          (job_.removal != nullptr && job_.removal->HasInlined(inlined->second.row_id))) {
        unresolved_.emplace_back(keys[i], i);
      } else {
        found_[i] = {.inlined = &inlined->second, .sequence = inlined->second.sequence};
      }
    }
  }

  absl::Status SearchFile(size_t place) {
    const LiveFile& file = job_.state.files[place];
    const Positions* const removed = job_.removal != nullptr ? job_.removal->InFile(file.listed.id) : nullptr;
    if (removed != nullptr && std::cmp_equal(removed->cardinality(), file.listed.rows))
      return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const auto filed, file.FiledDeletes(job_.cache, job_.state.snapshot));

    std::vector<uint8_t> is_found(unresolved_.size());  // Not bits, since several threads set them.
    const auto note = [&](const Probe& probe, std::string_view sequence, uint32_t position) {
      if (filed->contains(position) || file.inlined_deletes.contains(position) ||
          (removed != nullptr && removed->contains(position)))
        return;
      is_found[&probe - unresolved_.data()] = 1;
      StoredRow& row = found_[probe.id];
      row.file = static_cast<int32_t>(place);
      row.position = position;
      if (!sequence.empty()) row.sequence = sequence;
    };

    // Each thread searches for a range of the keys. A file without a stored index gets one thread, because
    // every thread would otherwise build that index in memory.
    const size_t most_threads = file.index.path.empty() ? 1 : job_.threads;
    const size_t ranges = std::clamp<size_t>(unresolved_.size() / kProbesPerThread, 1, most_threads);
    HEADRACE_RETURN_IF_ERROR(ParallelFor(ranges, job_.threads, [&](size_t range) {
      const std::span<const Probe> probes(unresolved_.data() + unresolved_.size() * range / ranges,
                                          unresolved_.data() + unresolved_.size() * (range + 1) / ranges);
      return indexer_.Search(file, probes, note);
    }));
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
        found_[unresolved_[i].id].sequence = sequence;
      });
    });
  }

 private:
  const TabletJob& job_;
  const Indexer& indexer_;
  std::vector<StoredRow>& found_;
  std::vector<Probe> unresolved_;
};

}  // namespace

absl::StatusOr<std::vector<StoredRow>> FindStoredRows(const TabletJob& job, int tablet,
                                                      const Indexer& indexer,
                                                      std::span<const std::string_view> keys) {
  std::vector<StoredRow> found(keys.size());
  if (job.replace) return found;

  const PrimaryKey& key = *job.state.table.key;
  RowSearch search(job, indexer, found);
  search.SearchInlined(keys);
  for (size_t i = 0; i < job.state.files.size() && !search.done(); ++i) {
    // A file that another program wrote may be of no tablet, and so hold any key.
    if (job.state.files[i].listed.partition.Tablet(key).value_or(tablet) == tablet)
      HEADRACE_RETURN_IF_ERROR(search.SearchFile(i));
  }
  if (key.sequence && !search.done()) HEADRACE_RETURN_IF_ERROR(search.SearchDeletedKeys());
  return found;
}

}  // namespace headrace::lake
