// Rows as one Parquet file, through the lake's encoder, which knows every type that a table can have.
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/status.h"
#include "cli/row_output.h"
#include "columnar/arrow_status.h"
#include "lake/parquet/footer.h"
#include "lake/schema/file_options.h"

namespace headrace::cli {
namespace {

constexpr int64_t kGroupBytes = int64_t{32} << 20;

// Reads the batches of one row group. Returns none at the end of the rows.
absl::StatusOr<arrow::RecordBatchVector> ReadGroup(arrow::RecordBatchReader& rows, int64_t group_rows) {
  arrow::RecordBatchVector batches;
  for (int64_t count = 0, bytes = 0; count < group_rows && bytes < kGroupBytes;) {
    HEADRACE_ASSIGN_OR_RETURN(auto batch, FromArrow(rows.Next()));
    if (!batch) break;
    count += batch->num_rows();
    bytes += arrow::util::TotalBufferSize(*batch);
    batches.push_back(std::move(batch));
  }
  return batches;
}

}  // namespace

absl::Status WriteParquet(arrow::RecordBatchReader& rows, const ByteOutput& output) {
  const lake::FileOptions options = {.parquet_version = 1};  // Every reader knows version 1.
  HEADRACE_ASSIGN_OR_RETURN(const lake::Columns columns, lake::ColumnsFor(*rows.schema(), false));
  HEADRACE_ASSIGN_OR_RETURN(const lake::FileSchema schema, lake::FileSchema::For(columns));
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, options.MakeCodec());
  lake::ColumnEncoder encoder(codec.get(), options.parquet_version, output);
  std::vector<lake::RowGroupSummary> groups;
  HEADRACE_RETURN_IF_ERROR(output(lake::kParquetMagic));
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector batches,
                              ReadGroup(rows, options.row_group_rows));
    if (batches.empty()) break;
    lake::RowGroupSummary& group = groups.emplace_back();
    for (const auto& batch : batches) group.rows += batch->num_rows();
    for (const lake::Leaf& leaf : schema.leaves) {
      const auto slice = [&](size_t i) {
        return lake::ColumnSlice{batches[i]->column_data(leaf.top_column), 0, batches[i]->num_rows()};
      };
      HEADRACE_ASSIGN_OR_RETURN(
          group.chunks.emplace_back(),
          encoder.Encode(leaf, {columns[leaf.top_column].name, group.rows, batches.size(), slice}));
    }
  }
  HEADRACE_RETURN_IF_ERROR(encoder.Flush());
  HEADRACE_ASSIGN_OR_RETURN(const std::string footer, lake::EncodeFooter(schema, options, groups));
  return output(footer);
}

}  // namespace headrace::cli
