#include "lake/files/sorted_files.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "lake/files/file_series.h"

namespace headrace::lake {
namespace {

constexpr int64_t kFewestGroupBytes = int64_t{64} << 10;
constexpr int64_t kMostGroupRows = int64_t{1} << 24;

// Rows that are already in the table may be older than a NOT NULL constraint.
void AllowNulls(Columns& columns) {
  for (Column& column : columns) {
    column.nullable = true;
    AllowNulls(column.children);
  }
}

struct EncodedGroup {
  std::vector<std::string> blocks;
  RowGroupSummary summary;
};

// Gathers a column at a time, just before it is encoded.
absl::Status EncodeMerged(const SortedWrite& write, const FileSchema& schema, const MergedParts& merged,
                          EncodedGroup& out) {
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, write.options.MakeCodec());
  const auto keep = [&](std::string block) {
    out.blocks.push_back(std::move(block));
    return absl::OkStatus();
  };
  ColumnEncoder encoder(codec.get(), write.options.parquet_version, keep);
  const int64_t rows = out.summary.rows = std::ssize(merged.picks);
  ColumnSlice slice = {.count = rows};
  int gathered = -1;
  for (const Leaf& leaf : schema.leaves) {
    const int column = write.kept[leaf.top_column];
    if (std::exchange(gathered, column) != column) {
      slice.data.reset();
      HEADRACE_ASSIGN_OR_RETURN(slice.data, GatherColumn(merged.batches, column, merged.picks));
    }
    const ColumnSource source = {write.columns[column].name, rows, 1, [&](size_t) { return slice; }};
    HEADRACE_ASSIGN_OR_RETURN(out.summary.chunks.emplace_back(), encoder.Encode(leaf, source));
  }
  return encoder.Flush();
}

}  // namespace

std::vector<KeyPart> KeyFor(const Columns& columns, const SortColumns& sort) {
  std::vector<KeyPart> key;
  // Skip a sort column that these rows lack. They are older than the column, and so all have the same value
  // in it.
  for (const SortColumn& part : sort) {
    if (const int index = IndexOfId(columns, part.id); index >= 0)
      key.push_back({index, part.descending, part.nulls_first});
  }
  if (const int index = IndexOfId(columns, kRowIdField); index >= 0) key.push_back({index});
  return key;
}

absl::StatusOr<SortedFiles> WriteSorted(const SortedWrite& write, std::vector<SortInput> inputs,
                                        Staging& staging) {
  Columns kept;
  for (const int index : write.kept) kept.push_back(write.columns[index]);
  AllowNulls(kept);
  HEADRACE_ASSIGN_OR_RETURN(const FileSchema schema, FileSchema::For(kept));
  const int leaves = CountLeaves(write.columns);
  const SortLimits limits = write.limits.ForWidth(leaves);
  const SortJob job = {KeyFor(write.columns, write.sort), limits, leaves, [&] { return staging.Folder(); },
                       write.stop};
  HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(job, std::move(inputs)));
  const std::string subfolder = write.tablet && write.options.hive_file_pattern ? write.tablet->Folder() : "";
  FileSeries series(schema, write.options, staging, limits.held_bytes, subfolder);
  const auto encode = [&](const MergedParts& merged) -> absl::StatusOr<Merger::InTurn> {
    const auto group = std::make_shared<EncodedGroup>();
    HEADRACE_RETURN_IF_ERROR(EncodeMerged(write, schema, merged, *group));
    return [&series, group] {
      for (const std::string& block : group->blocks) HEADRACE_RETURN_IF_ERROR(series.Append(block));
      return series.EndRowGroup(std::move(group->summary));
    };
  };
  const int64_t group_bytes =
      std::max(std::min(limits.cut_bytes, write.options.target_file_bytes), kFewestGroupBytes);
  HEADRACE_RETURN_IF_ERROR(sorted.merger.Drain(std::min(write.options.row_group_rows, kMostGroupRows),
                                               group_bytes, limits.threads, write.stop, encode));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<DataFile> files, series.Finish());
  for (DataFile& file : files) {
    file.sorted_by = SignatureOf(write.sort);
    file.tablet = write.tablet;
  }
  return SortedFiles{std::move(files), sorted.spilled_bytes};
}

std::vector<int> FirstColumns(size_t count) {
  std::vector<int> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

}  // namespace headrace::lake
