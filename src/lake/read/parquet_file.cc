#include "lake/read/parquet_file.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include <absl/strings/str_cat.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/storage/storage.h"

namespace headrace::lake {
namespace {

using parquet::arrow::FileReader;

// The buffer of each open column on S3. It is large because every read is a request.
constexpr int64_t kRemoteReadBytes = int64_t{1} << 20;
constexpr int64_t kLocalReadBytes = int64_t{16} << 10;

}  // namespace

absl::Status WithParquet(const FileStore* storage, const std::string& path,
                         absl::FunctionRef<absl::Status(const pages::ParquetFile&)> use) {
  return CannotRead(path, CatchExceptions("the Parquet reader", [&]() -> absl::Status {
                      HEADRACE_ASSIGN_OR_RETURN(const auto file, OpenParquet(storage, path));
                      return use(*file);
                    }));
}

absl::StatusOr<std::unique_ptr<pages::ParquetFile>> OpenParquet(const FileStore* storage,
                                                                const std::string& path) {
  if (storage == nullptr) return absl::InternalError("the file has not been located");
  auto file = std::make_unique<pages::ParquetFile>();
  HEADRACE_ASSIGN_OR_RETURN(file->bytes, storage->Open(path));
  file->properties = pages::ParquetFile::Properties(
      arrow::default_memory_pool(), storage->is_remote() ? kRemoteReadBytes : kLocalReadBytes);
  parquet::ArrowReaderProperties arrow_properties;
  arrow_properties.set_pre_buffer(false);
  arrow_properties.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Open(file->bytes, file->properties)));
  HEADRACE_ASSIGN_OR_RETURN(file->reader, FromArrow(builder.properties(arrow_properties)->Build()));
  return file;
}

absl::Status ForEachBatch(const pages::ParquetFile& file, std::span<const int> leaves, int64_t batch_rows,
                          absl::FunctionRef<absl::Status(const arrow::RecordBatch&)> visit) {
  for (int index = 0; index < file.reader->num_row_groups(); ++index) {
    HEADRACE_ASSIGN_OR_RETURN(const auto group, FromArrow(pages::RowGroupReader::Open(file, index, leaves)));
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromArrow(group->Next(batch_rows)));
      if (!batch) break;
      HEADRACE_RETURN_IF_ERROR(visit(*batch));
    }
  }
  return absl::OkStatus();
}

absl::Status CannotRead(const std::string& path, const absl::Status& cause) {
  if (cause.ok()) return cause;
  // Never InvalidArgument or NotFound, which would blame a load or its table.
  return {absl::IsUnimplemented(cause) ? cause.code() : absl::StatusCode::kDataLoss,
          absl::StrCat("cannot read ", Printable(path), ": ", MessageOf(cause))};
}

std::vector<int> LeavesOfField(FileReader& file, int64_t field_id) {
  const parquet::SchemaDescriptor& schema = *file.parquet_reader()->metadata()->schema();
  std::vector<int> leaves;
  for (int i = 0; i < schema.num_columns(); ++i) {
    if (schema.GetColumnRoot(i)->field_id() == field_id) leaves.push_back(i);
  }
  return leaves;
}

absl::Status ProbeLayout(ListedFile& file) {
  if (file.layout) return absl::OkStatus();
  return WithParquet(file.storage.get(), file.path, [&](const pages::ParquetFile& opened) {
    FileReader& reader = *opened.reader;
    const std::vector<int> leaves = LeavesOfField(reader, kRowIdField);
    const int64_t start = file.placement.row_id_start.value_or(0);
    RowLayout& layout = file.layout.emplace(RowLayout{start, start + file.rows - 1, "", file.id});
    if (leaves.empty() || file.mapping) return absl::OkStatus();
    constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
    layout = {kHighest, 0, kUnknownOrder, file.id};
    const auto metadata = reader.parquet_reader()->metadata();
    for (int group = 0; group < metadata->num_row_groups(); ++group) {
      const auto ids = std::dynamic_pointer_cast<parquet::Int64Statistics>(
          metadata->RowGroup(group)->ColumnChunk(leaves[0])->statistics());
      const bool known = ids && ids->HasMinMax();
      layout.first_row_id = std::min(layout.first_row_id, known ? ids->min() : 0);
      layout.last_row_id = std::max(layout.last_row_id, known ? ids->max() : kHighest);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> CountStoredRows(const FileStore& storage, const std::string& path) {
  int64_t rows = 0;
  HEADRACE_RETURN_IF_ERROR(WithParquet(&storage, path, [&](const pages::ParquetFile& file) {
    rows = file.reader->parquet_reader()->metadata()->num_rows();
    return absl::OkStatus();
  }));
  return rows;
}

absl::Status ReadEveryPage(const FileStore& storage, const std::string& path) {
  return WithParquet(&storage, path, [](const pages::ParquetFile& file) -> absl::Status {
    constexpr int64_t kBatchRows = 1024;  // Small, since a dictionary hides how long the rows are.
    const auto metadata = file.reader->parquet_reader()->metadata();
    std::vector<int> leaves(metadata->num_columns());
    std::iota(leaves.begin(), leaves.end(), 0);
    int64_t rows = 0;
    HEADRACE_RETURN_IF_ERROR(ForEachBatch(file, leaves, kBatchRows, [&](const arrow::RecordBatch& batch) {
      rows += batch.num_rows();
      return absl::OkStatus();
    }));
    const int64_t claimed = metadata->num_rows();
    if (rows == claimed) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("its pages have ", rows, " rows, and its footer says ", claimed));
  });
}

}  // namespace headrace::lake
