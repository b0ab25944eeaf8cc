#include "lake/files/delete_file.h"

#include <algorithm>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/type.h>

#include "base/status.h"
#include "lake/files/file_series.h"

namespace headrace::lake {
namespace {

constexpr size_t kDeletesPerRowGroup = 262144;

}  // namespace

absl::StatusOr<DeleteFile> WriteDeleteFile(const std::string& data_path, const DeleteHistory& deletes,
                                           const FileOptions& options, Staging& staging) {
  const auto [first_snapshot, last_snapshot] = std::ranges::minmax(deletes.snapshots());
  Columns columns = DeleteFileColumns();
  if (last_snapshot > first_snapshot) columns.push_back(SnapshotColumn());
  HEADRACE_ASSIGN_OR_RETURN(const FileSchema schema, FileSchema::For(columns));
  // All the deletes must go to one file. Positions and snapshots are packed tightly, so a codec would gain
  // nothing.
  FileOptions one_file = options;
  one_file.target_file_bytes = INT64_MAX;
  one_file.compression = arrow::Compression::UNCOMPRESSED;
  FileSeries series(schema, one_file, staging, SIZE_MAX);
  ColumnEncoder encoder(nullptr, options.parquet_version,
                        [&](const std::string& block) { return series.Append(block); });

  std::vector<int64_t> positions;
  for (size_t start = 0; start < deletes.size(); start += kDeletesPerRowGroup) {
    const auto narrow =
        deletes.positions().subspan(start, std::min(kDeletesPerRowGroup, deletes.size() - start));
    positions.assign(narrow.begin(), narrow.end());
    const int64_t count = std::ssize(positions);
    RowGroupSummary group = {.rows = count};
    HEADRACE_ASSIGN_OR_RETURN(group.chunks.emplace_back(), encoder.EncodeRepeated(data_path, count));
    for (size_t column = 1; column < columns.size(); ++column) {
      const int64_t* values = column == 1 ? positions.data() : &deletes.snapshots()[start];
      ColumnSlice slice = {
          arrow::ArrayData::Make(arrow::int64(), count, {nullptr, arrow::Buffer::Wrap(values, count)}, 0), 0,
          count};
      const ColumnSource source = {columns[column].name, count, 1, [&](size_t) { return slice; }};
      HEADRACE_ASSIGN_OR_RETURN(group.chunks.emplace_back(), encoder.Encode(schema.leaves[column], source));
    }
    HEADRACE_RETURN_IF_ERROR(encoder.Flush());
    HEADRACE_RETURN_IF_ERROR(series.EndRowGroup(std::move(group)));
  }
  HEADRACE_ASSIGN_OR_RETURN(std::vector<DataFile> files, series.Finish());
  if (files.size() != 1) return absl::InternalError("the deletes of one file did not make one file");
  return DeleteFile{std::move(files[0]), first_snapshot, last_snapshot};
}

}  // namespace headrace::lake
