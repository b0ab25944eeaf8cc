#include "lake/upkeep/policy.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace headrace::lake {
namespace {

using FileGroup = std::vector<size_t>;

constexpr size_t kFilesPerTier = 8;
constexpr int64_t kLowestTierBytes = int64_t{256} << 10;
constexpr int64_t kRowsPerDeleteToRewrite = 5;
// A file is also rewritten for many inlined deletes. They pile up when readers keep GatherDeletes from moving
// them out of the catalog.
constexpr int64_t kRowsPerInlinedDeleteToRewrite = 50;
constexpr int64_t kFewestInlinedDeletesToRewrite = 65536;

bool HasManyDeletes(const ListedFile& file, const FileOptions& options) {
  const int64_t inlined = std::ssize(file.deletes.inlined);
  const int64_t deleted = file.deletes.count + inlined;
  if (const std::optional<double> share = options.rewrite_delete_threshold)
    return deleted > 0 && static_cast<double>(deleted) >= *share * static_cast<double>(file.rows);
  return deleted * kRowsPerDeleteToRewrite >= file.rows ||
         inlined >= std::max(kFewestInlinedDeletesToRewrite, file.rows / kRowsPerInlinedDeleteToRewrite);
}

bool IsSmallFile(const ListedFile& file, const FileOptions& options) {
  return file.bytes < options.target_file_bytes / 2;
}

// Whether rewriting these files together would give the same again.
bool IsOneGoodRun(const TableState& state, const FileGroup& group, const FileOptions& options) {
  return std::ranges::all_of(group, [&](size_t i) {
    const ListedFile& file = state.files[i];
    return state.IsInOrder(file) && !HasManyDeletes(file, options) &&
           state.RunOf(file) == state.RunOf(state.files[group[0]]);
  });
}

// Large files that are in order and overlap nothing stay. Each stretch between them becomes one run.
std::vector<FileGroup> PlanThoroughly(const TableState& state, const FileOptions& options) {
  std::vector<FileGroup> jobs(1);
  for (const FileGroup& group : state.OverlappingGroups()) {
    const auto is_small = [&](size_t i) { return IsSmallFile(state.files[i], options); };
    if (IsOneGoodRun(state, group, options) && !std::ranges::all_of(group, is_small)) {
      jobs.emplace_back();
    } else {
      jobs.back().insert(jobs.back().end(), group.begin(), group.end());
    }
  }
  std::erase_if(jobs, [&](const FileGroup& job) { return IsOneGoodRun(state, job, options); });
  return jobs;
}

std::vector<FileGroup> PlanInTiers(const TableState& state, const FileOptions& options) {
  std::vector<FileGroup> jobs;
  std::map<int, FileGroup> tiers;
  FileGroup much_deleted;
  for (size_t i = 0; i < state.files.size(); ++i) {
    const ListedFile& file = state.files[i];
    if (HasManyDeletes(file, options)) {
      much_deleted.push_back(i);
    } else if (IsSmallFile(file, options)) {
      int tier = 0;
      for (int64_t bytes = kLowestTierBytes; bytes <= file.bytes; bytes *= kFilesPerTier) ++tier;
      tiers[tier].push_back(i);
    } else if (!state.sort.empty() && !state.IsInOrder(file)) {
      jobs.push_back({i});
    }
  }
  // Put the lowest tier first, since small files are the ones that pile up.
  for (auto tier = tiers.rbegin(); tier != tiers.rend(); ++tier) {
    std::set<int64_t> runs;
    for (const size_t i : tier->second) runs.insert(state.RunOf(state.files[i]));
    if (runs.size() >= kFilesPerTier) jobs.insert(jobs.begin(), tier->second);
  }
  if (!much_deleted.empty()) jobs.push_back(much_deleted);
  return jobs;
}

}  // namespace

std::vector<FileGroup> PlanCompaction(const TableState& state, const FileOptions& options, Effort effort) {
  if (!state.files.empty() && !state.IsPartitioned(state.files[0])) {
    FileGroup all(state.files.size());
    std::iota(all.begin(), all.end(), 0);
    return {all};
  }
  return effort == Effort::kThorough ? PlanThoroughly(state, options) : PlanInTiers(state, options);
}

}  // namespace headrace::lake
