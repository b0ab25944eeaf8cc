#include "lake/read/parquet_file.h"

#include <algorithm>
#include <limits>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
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

// Whether to have Arrow return a string column as a dictionary, which we then expand ourselves. That is
// several times faster than the reader's own decoding. But the reader copies the dictionary for each batch,
// so it pays only if every page uses a small one, and batches are long. Those of a wide table are not.
bool IsBetterReadAsDictionary(const parquet::FileMetaData& file, int leaf) {
  constexpr int64_t kSmallDictionaryBytes = 4096;
  constexpr int kMostColumns = 256;
  if (file.num_columns() > kMostColumns) return false;
  const parquet::ColumnDescriptor& column = *file.schema()->Column(leaf);
  if (!column.logical_type()->is_string() || file.schema()->GetColumnRoot(leaf)->is_group() ||
      column.max_repetition_level() > 0) {
    return false;
  }
  for (int i = 0; i < file.num_row_groups(); ++i) {
    const auto group = file.RowGroup(i);
    const auto chunk = group->ColumnChunk(leaf);
    const auto uses_dictionary = [](const parquet::PageEncodingStats& pages) {
      return pages.count == 0 || pages.page_type == parquet::PageType::DICTIONARY_PAGE ||
             pages.encoding == parquet::Encoding::RLE_DICTIONARY;
    };
    if (!chunk->has_dictionary_page() || chunk->encoding_stats().empty() ||
        !std::ranges::all_of(chunk->encoding_stats(), uses_dictionary) ||
        chunk->data_page_offset() - chunk->dictionary_page_offset() > kSmallDictionaryBytes) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::Status WithParquet(const FileStore* storage, const std::string& path,
                         absl::FunctionRef<absl::Status(FileReader&)> use) {
  return CannotRead(path, CatchExceptions("the Parquet reader", [&]() -> absl::Status {
                      HEADRACE_ASSIGN_OR_RETURN(const auto file, OpenParquet(storage, path));
                      return use(*file);
                    }));
}

absl::StatusOr<std::unique_ptr<FileReader>> OpenParquet(const FileStore* storage, const std::string& path) {
  if (storage == nullptr) return absl::InternalError("the file has not been located");
  HEADRACE_ASSIGN_OR_RETURN(const auto input, storage->Open(path));
  parquet::ReaderProperties properties;
  properties.enable_buffered_stream();
  properties.set_page_checksum_verification(true);
  if (storage->is_remote()) properties.set_buffer_size(kRemoteReadBytes);
  parquet::ArrowReaderProperties arrow_properties;
  arrow_properties.set_pre_buffer(false);
  arrow_properties.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Open(input, properties)));
  const auto metadata = builder.raw_reader()->metadata();
  for (int leaf = 0; leaf < metadata->num_columns(); ++leaf)
    arrow_properties.set_read_dictionary(leaf, IsBetterReadAsDictionary(*metadata, leaf));
  return FromArrow(builder.properties(arrow_properties)->Build());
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
  return WithParquet(file.storage.get(), file.path, [&](FileReader& reader) {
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
  HEADRACE_RETURN_IF_ERROR(WithParquet(&storage, path, [&](FileReader& reader) {
    rows = reader.parquet_reader()->metadata()->num_rows();
    return absl::OkStatus();
  }));
  return rows;
}

absl::Status ReadEveryPage(const FileStore& storage, const std::string& path) {
  return WithParquet(&storage, path, [](FileReader& reader) -> absl::Status {
    reader.set_batch_size(1024);  // Keep batches small, since a dictionary hides how long the rows are.
    HEADRACE_ASSIGN_OR_RETURN(const auto batches, FromArrow(reader.GetRecordBatchReader()));
    int64_t rows = 0;
    for (const auto& result : *batches) {
      HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromArrow(result));
      rows += batch->num_rows();
      // Check the indexes against their dictionary. The reader does not, and no checksum covers the page
      // header that gives the dictionary's size.
      for (const auto& column : batch->columns()) {
        if (column->type_id() == arrow::Type::DICTIONARY)
          HEADRACE_RETURN_IF_ERROR(FromArrow(column->ValidateFull()));
      }
    }
    const int64_t claimed = reader.parquet_reader()->metadata()->num_rows();
    if (rows == claimed) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("its pages have ", rows, " rows, and its footer says ", claimed));
  });
}

}  // namespace headrace::lake
