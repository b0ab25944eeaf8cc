#include "pages/read_both_ways.h"

#include <numeric>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/file_reader.h>

namespace headrace::test {

arrow::Result<pages::ParquetFile> OpenParquetBytes(std::string bytes) {
  pages::ParquetFile file = {
      std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(bytes))),
      pages::ParquetFile::Properties(arrow::default_memory_pool(), 1000), nullptr};
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(file.bytes, file.properties));
  parquet::ArrowReaderProperties columns;
  columns.set_pre_buffer(false);
  ARROW_ASSIGN_OR_RAISE(file.reader, builder.properties(columns)->Build());
  return file;
}

arrow::Result<std::shared_ptr<arrow::Table>> ReadByPages(const pages::ParquetFile& file, int64_t batch_rows,
                                                         int64_t max_text_bytes) {
  std::vector<int> leaves(file.reader->parquet_reader()->metadata()->num_columns());
  std::iota(leaves.begin(), leaves.end(), 0);
  arrow::RecordBatchVector batches;
  for (int index = 0; index < file.reader->num_row_groups(); ++index) {
    ARROW_ASSIGN_OR_RAISE(const auto group, pages::RowGroupReader::Open(file, index, leaves));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(auto batch, group->Next(batch_rows, max_text_bytes));
      if (!batch) break;
      ARROW_RETURN_NOT_OK(batch->Validate());
      batches.push_back(std::move(batch));
    }
  }
  std::shared_ptr<arrow::Schema> schema;
  ARROW_RETURN_NOT_OK(file.reader->GetSchema(&schema));
  return arrow::Table::FromRecordBatches(schema, batches);
}

arrow::Result<std::shared_ptr<arrow::Table>> ReadByArrow(const pages::ParquetFile& file) {
  file.reader->set_batch_size(1 << 16);
  ARROW_ASSIGN_OR_RAISE(const auto batches, file.reader->GetRecordBatchReader());
  return batches->ToTable();
}

}  // namespace headrace::test
