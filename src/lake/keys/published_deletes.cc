#include "lake/keys/published_deletes.h"

#include "base/status.h"

namespace headrace::lake {
namespace {

// A new delete file repeats all the earlier deletes. Those may be this many times the ones that it adds, so
// that the cost of an upsert does not grow with its table.
constexpr int64_t kMostRepeatsPerDelete = 64;

bool IsWorthAFile(const LiveFile& file, int64_t new_deletes, int64_t inlining_row_limit) {
  if (inlining_row_limit == 0) return true;
  const int64_t added = new_deletes + static_cast<int64_t>(file.inlined_deletes.cardinality());
  return new_deletes > inlining_row_limit && added * kMostRepeatsPerDelete >= file.listed.deletes.count;
}

}  // namespace

absl::Status PublishedDeletes::Prepare(std::map<size_t, Positions> by_place, bool few, int threads) {
  std::vector<size_t> large;
  for (auto& [place, positions] : by_place) {
    const LiveFile& file = job_.state.files[place];
    if (few ||
        !IsWorthAFile(file, static_cast<int64_t>(positions.cardinality()), job_.options.inlining_row_limit)) {
      filed_[place] = nullptr;
      deletes_.Inline(file.listed.id, std::move(positions));
      continue;
    }
    HEADRACE_ASSIGN_OR_RETURN(const auto filed, file.FiledDeletes(job_.cache, job_.state.snapshot));
    filed_[place] = std::make_shared<Positions>(*filed | file.inlined_deletes | positions);
    large.push_back(place);
  }
  if (large.empty()) return absl::OkStatus();

  // This read may see a later state than KeyState has. That is safe, since the publish then ends in a
  // conflict.
  int64_t newest = 0;
  HEADRACE_RETURN_IF_ERROR(job_.store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(newest, ResolveSnapshot(db));
    for (const size_t place : large) {
      const LiveFile& file = job_.state.files[place];
      ListedFile earlier = file.listed;
      if (!file.inlined_deletes.isEmpty()) {
        HEADRACE_ASSIGN_OR_RETURN(earlier.deletes.inlined,
                                  ReadInlinedDeletes(db, job_.state.table.id, earlier.id));
      }
      deletes_.File(std::move(earlier), by_place[place]);
    }
    return absl::OkStatus();
  }));
  return deletes_.Write(job_.options, threads, newest + 1);
}

void PublishedDeletes::UpdateState(const AppliedTable& applied, KeyState& state) const {
  for (const auto& [place, filed] : filed_) {
    LiveFile& file = state.files[place];
    const FileDeletes::Entry& entry = deletes_.entries().at(file.listed.id);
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
    job_.cache.Keep(file.DeletesKey(), filed, filed->getSizeInBytes());
  }
}

}  // namespace headrace::lake
