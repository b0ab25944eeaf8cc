#include "lake/files/sorted_files.h"

#include <algorithm>
#include <numeric>

#include <arrow/array.h>

#include "base/status.h"
#include "base/thread.h"
#include "columnar/arrow_status.h"
#include "lake/files/file_series.h"

namespace headrace::lake {
namespace {

constexpr int64_t kFewestGroupBytes = int64_t{64} << 10;
constexpr int64_t kMostGroupRows = int64_t{1} << 24;

// Each is an open file, or on S3 is held in memory.
constexpr size_t kMostUnfinishedFiles = 32;
constexpr int64_t kMostUnfinishedBytes = int64_t{16} << 20;
constexpr int kFinishingThreads = 8;

// Rows that are already in the table may be older than a NOT NULL constraint.
void AllowNulls(Columns& columns) {
  for (Column& column : columns) {
    column.nullable = true;
    AllowNulls(column.children);
  }
}

struct EncodedGroup {
  int32_t partition = 0;  // As the Partitioner numbers them.
  std::vector<std::string> blocks;
  RowGroupSummary summary;
};

// Gathers a column at a time, just before it is encoded.
absl::Status EncodeMerged(const SortedWrite& write, const FileSchema& schema,
                          std::span<const BatchPtr> batches, std::span<const Pick> picks, EncodedGroup& out) {
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, write.options.MakeCodec());
  const auto keep = [&](std::string block) {
    out.blocks.push_back(std::move(block));
    return absl::OkStatus();
  };
  ColumnEncoder encoder(codec.get(), write.options.parquet_version, keep);
  const int64_t rows = out.summary.rows = std::ssize(picks);
  ColumnSlice slice = {.count = rows};
  int gathered = -1;
  for (const Leaf& leaf : schema.leaves) {
    const int column = write.kept[leaf.top_column];
    if (std::exchange(gathered, column) != column) {
      slice.data.reset();
      HEADRACE_ASSIGN_OR_RETURN(slice.data, GatherColumn(batches, column, picks));
    }
    const ColumnSource source = {write.columns[column].name, rows, 1, [&](size_t) { return slice; }};
    HEADRACE_ASSIGN_OR_RETURN(out.summary.chunks.emplace_back(), encoder.Encode(leaf, source));
  }
  return encoder.Flush();
}

// Adds what the order needs beyond the rows' own columns: the partition's number, and each expression.
absl::StatusOr<BatchPtr> WithComputedKeys(const SortedWrite& write, BatchPtr rows) {
  arrow::ArrayVector computed;
  if (write.partitioner) {
    HEADRACE_ASSIGN_OR_RETURN(computed.emplace_back(), write.partitioner->Number(*rows));
  }
  for (const SortColumn& part : write.sort) {
    if (!part.expression) continue;
    HEADRACE_ASSIGN_OR_RETURN(computed.emplace_back(), part.expression->Evaluate(*rows));
  }
  for (const ArrayPtr& column : computed) {
    HEADRACE_ASSIGN_OR_RETURN(rows, FromArrow(rows->AddColumn(rows->num_columns(), "", column)));
  }
  return rows;
}

// For batches from WithComputedKeys.
std::vector<KeyPart> KeyFor(const SortedWrite& write) {
  std::vector<KeyPart> key;
  int next_computed = static_cast<int>(write.columns.size());
  if (write.partitioner) key.push_back({next_computed++});
  // Skip a sort column that these rows lack. They are older than the column, and so all have the same value
  // in it.
  for (const SortColumn& part : write.sort) {
    if (const int index = part.expression ? next_computed++ : IndexOfId(write.columns, part.id); index >= 0)
      key.push_back({index, part.descending, part.nulls_first});
  }
  if (const int index = IndexOfId(write.columns, kRowIdField); index >= 0) key.push_back({index});
  return key;
}

// One row group for each partition among the rows.
absl::StatusOr<std::vector<EncodedGroup>> EncodeByPartition(const SortedWrite& write,
                                                            const FileSchema& schema,
                                                            const MergedParts& merged) {
  const auto partition_of = [&](Pick pick) {
    if (!write.partitioner) return 0;
    return merged.batches[pick.source]->column_data()[write.columns.size()]->GetValues<int32_t>(1)[pick.row];
  };
  std::vector<EncodedGroup> groups;
  for (std::span<const Pick> rest = merged.picks; !rest.empty();) {
    EncodedGroup& group = groups.emplace_back(EncodedGroup{partition_of(rest[0])});
    const size_t count = std::ranges::upper_bound(rest, group.partition, {}, partition_of) - rest.begin();
    HEADRACE_RETURN_IF_ERROR(EncodeMerged(write, schema, merged.batches, rest.first(count), group));
    rest = rest.subspan(count);
  }
  return groups;
}

// Takes row groups partition by partition, and gives each partition its own files.
class PartitionFiles {
 public:
  PartitionFiles(const SortedWrite& write, const FileSchema& schema, Staging& staging, size_t memory_bytes)
      : write_(write), schema_(schema), staging_(staging), memory_bytes_(memory_bytes) {}

  absl::Status Append(EncodedGroup group) {
    if (!series_ || group.partition != number_) {
      HEADRACE_RETURN_IF_ERROR(EndPartition());
      number_ = group.partition;
      partition_ = write_.partitioner ? write_.partitioner->At(number_) : write_.partition;
      series_.emplace(schema_, write_.options, staging_, memory_bytes_,
                      write_.options.hive_file_pattern ? partition_.Folder() : "");
    }
    for (const std::string& block : group.blocks) HEADRACE_RETURN_IF_ERROR(series_->Append(block));
    return series_->EndRowGroup(std::move(group.summary));
  }

  absl::StatusOr<std::vector<DataFile>> Finish() {
    HEADRACE_RETURN_IF_ERROR(EndPartition());
    HEADRACE_RETURN_IF_ERROR(FinishFiles());
    // The numbers of partitions depend on which thread met them first.
    std::ranges::stable_sort(files_, {},
                             [](const DataFile& file) -> const auto& { return file.partition.values; });
    return std::move(files_);
  }

 private:
  absl::Status EndPartition() {
    if (!series_) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(std::vector<DataFile> files, series_->Finish(&unfinished_));
    for (DataFile& file : files) {
      file.sorted_by = SignatureOf(write_.sort);
      file.partition = partition_;
      files_.push_back(std::move(file));
    }
    int64_t bytes = 0;
    for (const auto& file : unfinished_) bytes += file->size();
    return unfinished_.size() < kMostUnfinishedFiles && bytes < kMostUnfinishedBytes ? absl::OkStatus()
                                                                                     : FinishFiles();
  }

  // A disk syncs several files, and S3 takes several, about as quickly as one.
  absl::Status FinishFiles() {
    const std::vector<std::unique_ptr<NewFile>> files = std::exchange(unfinished_, {});
    return ParallelFor(files.size(), kFinishingThreads, [&](size_t i) { return files[i]->Finish(); });
  }

  const SortedWrite& write_;
  const FileSchema& schema_;
  Staging& staging_;
  const size_t memory_bytes_;
  std::vector<DataFile> files_;
  std::vector<std::unique_ptr<NewFile>> unfinished_;

  // The partition that is being written.
  int32_t number_ = 0;
  Partition partition_;
  std::optional<FileSeries> series_;
};

}  // namespace

absl::Status SortedWrite::PartitionFor(const Table& table, const Partition& known, PartitionLimits most) {
  if (known.IsOf(table.partitioning)) {
    partition = known;
    return absl::OkStatus();
  }
  HEADRACE_ASSIGN_OR_RETURN(partitioner, Partitioner::Make(table.partitioning, table.columns, most));
  return absl::OkStatus();
}

absl::StatusOr<SortedFiles> WriteSorted(const SortedWrite& write, std::vector<SortInput> inputs,
                                        Staging& staging) {
  Columns kept;
  for (const int index : write.kept) kept.push_back(write.columns[index]);
  AllowNulls(kept);
  HEADRACE_ASSIGN_OR_RETURN(const FileSchema schema, FileSchema::For(kept));
  for (SortInput& input : inputs) {
    input.sorted &= !write.partitioner;
    input.rows = [&write, source = std::move(input.rows)]() -> absl::StatusOr<BatchPtr> {
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, source());
      return rows ? WithComputedKeys(write, std::move(rows)) : nullptr;
    };
  }
  const int leaves = CountLeaves(write.columns);
  const SortLimits limits = write.limits.ForWidth(leaves);
  const SortJob job = {KeyFor(write), limits, leaves, [&] { return staging.Folder(); }, write.stop};
  HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(job, std::move(inputs)));

  PartitionFiles files(write, schema, staging, limits.held_bytes);
  const auto encode = [&](const MergedParts& merged) -> absl::StatusOr<Merger::InTurn> {
    HEADRACE_ASSIGN_OR_RETURN(std::vector<EncodedGroup> groups, EncodeByPartition(write, schema, merged));
    return [&files, groups = std::make_shared<std::vector<EncodedGroup>>(std::move(groups))] {
      for (EncodedGroup& group : *groups) HEADRACE_RETURN_IF_ERROR(files.Append(std::move(group)));
      return absl::OkStatus();
    };
  };
  const int64_t group_bytes =
      std::max(std::min(limits.cut_bytes, write.options.target_file_bytes), kFewestGroupBytes);
  HEADRACE_RETURN_IF_ERROR(sorted.merger.Drain(std::min(write.options.row_group_rows, kMostGroupRows),
                                               group_bytes, limits.threads, write.stop, encode));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<DataFile> written, files.Finish());
  return SortedFiles{std::move(written), sorted.spilled_bytes};
}

absl::StatusOr<BatchPtr> InWrittenOrder(const SortedWrite& write, const BatchPtr& rows) {
  HEADRACE_ASSIGN_OR_RETURN(const BatchPtr with_keys, WithComputedKeys(write, rows));
  HEADRACE_ASSIGN_OR_RETURN(const auto sorted, Block::Sort({&with_keys, 1}, KeyFor(write)));
  return FromArrow(sorted->rows->SelectColumns(FirstColumns(write.columns.size())));
}

std::vector<int> FirstColumns(size_t count) {
  std::vector<int> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

}  // namespace headrace::lake
