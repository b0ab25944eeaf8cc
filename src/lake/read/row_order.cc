#include "lake/read/row_order.h"

#include <algorithm>
#include <filesystem>

#include "base/status.h"

namespace headrace::lake {

BatchSource SortedWhenRead(const SortJob& job, std::vector<SortInput> inputs) {
  constexpr int64_t kMergedBatchRows = 65536;
  return [job, inputs = std::move(inputs),
          merger = std::shared_ptr<Merger>()]() mutable -> absl::StatusOr<BatchPtr> {
    if (!merger) {
      HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(job, std::move(inputs)));
      merger = std::make_shared<Merger>(std::move(sorted.merger));
    }
    return merger->Next(kMergedBatchRows, job.limits.cut_bytes);
  };
}

RowIdRange RowIdRange::Of(std::shared_ptr<const ReadPlan> plan, const ListedFile& file) {
  const RowLayout& layout = *file.layout;
  const int64_t bytes = DecodedBytes(*plan, file);
  return {{ReadFile(std::move(plan), file), file.has_rising_row_ids(), bytes},
          layout.first_row_id,
          layout.last_row_id};
}

int64_t DecodedBytes(const ReadPlan& plan, const ListedFile& file) {
  return file.bytes + 8 * file.rows * CountLeaves(plan.columns);
}

absl::StatusOr<std::string> TemporaryFolder() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) return absl::InternalError("there is no folder for temporary files: " + error.message());
  return folder.string();
}

BatchSource Concatenated(std::vector<BatchSource> sources) {
  return [sources = std::move(sources), next = size_t{0}]() mutable -> absl::StatusOr<BatchPtr> {
    for (; next < sources.size(); sources[next++] = nullptr) {
      absl::StatusOr<BatchPtr> batch = sources[next]();
      if (!batch.ok() || *batch) return batch;
    }
    return nullptr;
  };
}

std::vector<SortInput> ChainByRowId(std::vector<RowIdRange> ranges) {
  struct Chain {
    std::vector<BatchSource> sources;
    int64_t last = 0;
    int64_t bytes = 0;
  };
  std::ranges::sort(ranges, {}, &RowIdRange::first);
  std::vector<SortInput> inputs;
  std::vector<Chain> chains;
  for (RowIdRange& range : ranges) {
    if (!range.input.sorted) {
      inputs.push_back(std::move(range.input));
      continue;
    }
    const auto before =
        std::ranges::find_if(chains, [&](const Chain& chain) { return chain.last < range.first; });
    Chain& chain = before == chains.end() ? chains.emplace_back() : *before;
    chain.sources.push_back(std::move(range.input.rows));
    chain.last = range.last;
    chain.bytes += range.input.bytes;
  }
  for (Chain& chain : chains) inputs.push_back({Concatenated(std::move(chain.sources)), true, chain.bytes});
  return inputs;
}

BatchSource InRowIdOrder(const ReadPlan& plan, std::vector<RowIdRange> ranges, const SortLimits& limits) {
  const SortJob job = {
      {{IndexOfId(plan.columns, kRowIdField)}}, limits, CountLeaves(plan.columns), TemporaryFolder};
  std::ranges::sort(ranges, {}, &RowIdRange::first);
  std::vector<BatchSource> groups;
  for (auto next = ranges.begin(); next != ranges.end();) {
    std::vector<RowIdRange> group;
    for (int64_t last = next->first; next != ranges.end() && next->first <= last; ++next) {
      last = std::max(last, next->last);
      group.push_back(std::move(*next));
    }
    const bool in_order = group.size() == 1 && group[0].input.sorted;
    groups.push_back(in_order ? std::move(group[0].input.rows)
                              : SortedWhenRead(job, ChainByRowId(std::move(group))));
  }
  return Concatenated(std::move(groups));
}

}  // namespace headrace::lake
