#include "pages/row_group_reader.h"

#include <algorithm>

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "pages/flat_column.h"

namespace headrace::pages {
namespace {

arrow::Status Miscounted(const char* how) {
  return arrow::Status::IOError("a column has ", how, " rows than the footer says");
}

}  // namespace

parquet::ReaderProperties ParquetFile::Properties(arrow::MemoryPool* pool, int64_t buffer_bytes) {
  parquet::ReaderProperties properties(pool);
  properties.enable_buffered_stream();
  properties.set_buffer_size(buffer_bytes);
  properties.set_page_checksum_verification(true);
  return properties;
}

RowGroupReader::RowGroupReader(parquet::arrow::FileReader& file) : file_(file) {}
RowGroupReader::~RowGroupReader() = default;

arrow::Result<std::unique_ptr<RowGroupReader>> RowGroupReader::Open(const ParquetFile& file, int group,
                                                                    std::span<const int> leaves) {
  std::unique_ptr<RowGroupReader> reader(new RowGroupReader(*file.reader));
  BEGIN_PARQUET_CATCH_EXCEPTIONS
  ARROW_RETURN_NOT_OK(reader->OpenColumns(file, group, leaves));
  END_PARQUET_CATCH_EXCEPTIONS
  return reader;
}

arrow::Status RowGroupReader::OpenColumns(const ParquetFile& file, int group, std::span<const int> leaves) {
  const parquet::arrow::SchemaManifest& manifest = file_.manifest();
  const auto metadata = file_.parquet_reader()->metadata()->RowGroup(group);
  rows_left_ = metadata->num_rows();
  if (rows_left_ < 0) return Miscounted("more");

  arrow::FieldVector fields;  // Null for now where Arrow reads the column.
  std::vector<int> other_leaves;
  const parquet::schema::Node* last_top = nullptr;
  for (const int leaf : leaves) {
    const parquet::schema::Node* const top = manifest.descr->GetColumnRoot(leaf);
    const parquet::ColumnDescriptor& column = *manifest.descr->Column(leaf);
    const std::shared_ptr<arrow::Field>& field = manifest.column_index_to_field.at(leaf)->field;
    const auto chunk = metadata->ColumnChunk(leaf);
    if (top->is_group() || !FlatColumn::CanRead(column, *field->type()) || chunk->crypto_metadata() ||
        chunk->num_values() != rows_left_) {
      other_leaves.push_back(leaf);
      if (std::exchange(last_top, top) == top) continue;
      fields.emplace_back();
      columns_.emplace_back();
      continue;
    }
    // The offsets of an empty chunk may be anything.
    auto pages = rows_left_ > 0 ? std::make_unique<PageReader>(file.bytes, *chunk, file.properties) : nullptr;
    fields.push_back(field);
    columns_.push_back(
        {FlatColumn::Make(column, field->type(), std::move(pages), file.properties.memory_pool()), nullptr});
  }

  if (!other_leaves.empty()) {
    ARROW_ASSIGN_OR_RAISE(by_arrow_, file_.GetRecordBatchReader({group}, other_leaves));
    int next = 0;
    for (std::shared_ptr<arrow::Field>& field : fields) {
      if (!field) field = by_arrow_->schema()->fields().at(next++);
    }
  }
  schema_ = arrow::schema(std::move(fields));
  return arrow::Status::OK();
}

arrow::Status RowGroupReader::ReadByArrow(int64_t max_rows) {
  const auto is_lacking = [](const Column& column) { return !column.flat && !column.ahead; };
  if (!by_arrow_ || std::ranges::none_of(columns_, is_lacking)) return arrow::Status::OK();
  file_.set_batch_size(max_rows);
  ARROW_ASSIGN_OR_RAISE(const auto batch, by_arrow_->Next());
  if (!batch) return Miscounted("fewer");
  int next = 0;
  for (Column& column : columns_) {
    if (column.flat) continue;
    column.ahead = batch->column_data(next++);
    if (column.ahead->length != batch->num_rows())
      return arrow::Status::IOError("its columns differ in length");
  }
  return arrow::Status::OK();
}

arrow::Status RowGroupReader::CheckEnd() {
  for (const Column& column : columns_) {
    if (column.ahead || (column.flat && column.flat->is_within_page())) return Miscounted("more");
  }
  if (!by_arrow_) return arrow::Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto surplus, by_arrow_->Next());
  return surplus ? Miscounted("more") : arrow::Status::OK();
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> RowGroupReader::Next(int64_t max_rows,
                                                                        int64_t max_text_bytes) {
  BEGIN_PARQUET_CATCH_EXCEPTIONS
  if (rows_left_ == 0) {
    ARROW_RETURN_NOT_OK(CheckEnd());
    return nullptr;
  }
  ARROW_RETURN_NOT_OK(ReadByArrow(max_rows));
  int64_t rows = std::min(max_rows, rows_left_);
  for (Column& column : columns_) {
    if (!column.ahead) column.ahead = column.flat->Read(rows, max_text_bytes);
    rows = std::min(rows, column.ahead->length);
  }

  arrow::ArrayDataVector arrays;
  arrays.reserve(columns_.size());
  for (Column& column : columns_) {
    std::shared_ptr<arrow::ArrayData> ahead = std::move(column.ahead);
    if (ahead->length > rows) column.ahead = ahead->Slice(rows, ahead->length - rows);
    arrays.push_back(column.ahead ? ahead->Slice(0, rows) : std::move(ahead));
  }
  rows_left_ -= rows;
  if (rows_left_ == 0)
    ARROW_RETURN_NOT_OK(CheckEnd());  // Now, since a caller that counts need not call again.
  return arrow::RecordBatch::Make(schema_, rows, std::move(arrays));
  END_PARQUET_CATCH_EXCEPTIONS
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> RowGroupReader::Pick(std::span<const uint32_t> rows,
                                                                        int64_t max_bytes) {
  BEGIN_PARQUET_CATCH_EXCEPTIONS
  arrow::ArrayDataVector arrays;
  for (Column& column : columns_) {
    if (!arrays.emplace_back(column.flat->Pick(rows, max_bytes))) return nullptr;
    column.flat.reset();  // Frees its page.
  }
  return arrow::RecordBatch::Make(schema_, std::ssize(rows), std::move(arrays));
  END_PARQUET_CATCH_EXCEPTIONS
}

}  // namespace headrace::pages
