#include "formats/parquet/decoder.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/parquet/special_types.h"
#include "formats/typed_block.h"
#include "pages/row_group_reader.h"

namespace headrace::formats {
namespace {

// With a bounded pool. Arrow parses the footer into memory that is not the pool's.
constexpr uint32_t kMaxFooterBytes = 4 << 20;

struct OpenedParquet {
  bool bounded() const { return limits.bounded_pool != nullptr; }

  io::Input input;
  DecodeLimits limits;
  std::shared_ptr<arrow::io::RandomAccessFile> bytes;
  std::shared_ptr<parquet::FileMetaData> metadata;  // Null until the footer is read.
  std::shared_ptr<arrow::Schema> schema;
  // The top-level columns that have an INT96 at any depth, and all their leaves. These are read a second
  // time.
  std::vector<int> int96_columns;
  std::vector<int> int96_leaves;
  bool has_special_types = false;
  std::vector<int> leaves;  // All of them.
  uint64_t stored_bytes = 0;
  int64_t buffer_bytes = 64 << 10;  // For each column.
};

// Arrow's reader is not thread-safe, so each block has its own, over the same footer.
arrow::Result<pages::ParquetFile> OpenReader(const OpenedParquet& file,
                                             arrow::TimeUnit::type int96_unit = arrow::TimeUnit::MILLI) {
  arrow::MemoryPool* const pool = file.bounded() ? file.limits.bounded_pool : arrow::default_memory_pool();
  parquet::ReaderProperties properties = pages::ParquetFile::Properties(pool, file.buffer_bytes);
  if (file.bounded()) {
    properties.set_thrift_string_size_limit(kMaxFooterBytes);
    properties.set_thrift_container_size_limit(kMaxFooterBytes / 64);
  }
  parquet::ArrowReaderProperties columns(/*use_threads=*/false);
  columns.set_pre_buffer(false);
  columns.set_coerce_int96_timestamp_unit(int96_unit);
  columns.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(file.bytes, properties, file.metadata));
  ARROW_ASSIGN_OR_RAISE(auto reader, builder.memory_pool(pool)->properties(columns)->Build());
  return pages::ParquetFile{file.bytes, properties, std::move(reader)};
}

// Restores special types. `nanos` has the file's `int96_columns`, if there are any.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> InFileTypes(const arrow::RecordBatch& batch,
                                                               const arrow::RecordBatch* nanos,
                                                               const OpenedParquet& file,
                                                               bool truncate_times) {
  arrow::ArrayVector columns = batch.columns();
  arrow::FieldVector fields = file.schema->fields();
  arrow::ArrayVector in_nanos(columns.size());
  for (size_t i = 0; i < file.int96_columns.size(); ++i) {
    if (nanos == nullptr || nanos->num_rows() != batch.num_rows())
      return arrow::Status::Invalid("its columns differ in length");
    in_nanos[file.int96_columns[i]] = nanos->column(i);
  }
  ARROW_RETURN_NOT_OK(batch.Validate());
  for (size_t i = 0; i < columns.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(columns[i],
                          RestoreSpecialTypes(columns[i], in_nanos[i], fields[i]->type(), truncate_times));
    fields[i] = fields[i]->WithType(columns[i]->type());
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), batch.num_rows(), std::move(columns));
}

class RowGroupBlock final : public TypedBlock {
 public:
  RowGroupBlock(std::shared_ptr<const OpenedParquet> file, int index, uint64_t rows_before,
                std::shared_ptr<const Mapping> mapping)
      : TypedBlock(file->input.file().name, std::move(mapping), file->limits, rows_before),
        file_(std::move(file)),
        index_(index),
        // With a bounded pool, a small body should be one batch, so that it can share a transaction.
        batch_rows_(file_->bounded() ? 256 : 32) {
    // Writers aim at 1 MiB for a page, and for a dictionary.
    constexpr int64_t kColumnBytes = 3 << 20;
    const auto group = file_->metadata->RowGroup(index_);
    rows_ = group->num_rows();
    memory_bytes_ = 2 * file_->limits.batch_bytes;
    for (int i = 0; i < group->num_columns(); ++i) {
      const int64_t size = group->ColumnChunk(i)->total_uncompressed_size();
      memory_bytes_ += file_->buffer_bytes + std::clamp<int64_t>(size, 0, kColumnBytes);
    }
  }

  size_t memory_bytes() const override { return memory_bytes_; }

 private:
  bool read_all() const override { return read_all_; }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ReadBatch() override {
    const io::Input& input = file_->input;
    const std::string place = absl::StrCat(" row group ", index_ + 1);
    if (!group_) {
      HEADRACE_ASSIGN_OR_RETURN(reader_, input.Named(OpenReader(*file_), place));
      HEADRACE_ASSIGN_OR_RETURN(
          group_, input.Named(pages::RowGroupReader::Open(reader_, index_, file_->leaves), place));
    }
    // Long strings may end a batch early, unless it has to match a second reading.
    const int64_t max_text_bytes =
        file_->int96_columns.empty() ? pages::kUsualMaxTextBytes : std::numeric_limits<int32_t>::max();
    HEADRACE_ASSIGN_OR_RETURN(auto batch, input.Named(group_->Next(batch_rows_, max_text_bytes), place));
    if (batch) rows_read_ += batch->num_rows();
    read_all_ = rows_read_ == rows_;
    if (!batch) return batch;
    if (file_->has_special_types) {
      HEADRACE_ASSIGN_OR_RETURN(const auto nanos, input.Named(ReadInt96Again(), place));
      HEADRACE_ASSIGN_OR_RETURN(
          batch,
          input.Named(InFileTypes(*batch, nanos.get(), *file_, mapping().style(0).truncate_times), place));
    }
    const auto file_rows = static_cast<double>(std::max<int64_t>(1, file_->metadata->num_rows()));
    AddProgress(static_cast<uint64_t>(batch->num_rows() / file_rows * file_->stored_bytes));

    // The footer does not tell how large dictionary-encoded values are, so each batch sizes the next.
    const int64_t fitting =
        batch->num_rows() * file_->limits.batch_bytes / (1 + arrow::util::TotalBufferSize(*batch));
    batch_rows_ =
        std::clamp<int64_t>(fitting, file_->bounded() ? 1 : 32, std::min<int64_t>(16 * batch_rows_, 1 << 16));
    return batch;
  }

  // The same rows as the last batch, of the file's `int96_columns`, in nanoseconds. Null if there are no such
  // columns.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadInt96Again() {
    if (file_->int96_columns.empty()) return nullptr;
    if (!nanos_group_) {
      ARROW_ASSIGN_OR_RAISE(nanos_reader_, OpenReader(*file_, arrow::TimeUnit::NANO));
      ARROW_ASSIGN_OR_RAISE(nanos_group_,
                            pages::RowGroupReader::Open(nanos_reader_, index_, file_->int96_leaves));
    }
    return nanos_group_->Next(batch_rows_);
  }

  const std::shared_ptr<const OpenedParquet> file_;
  const int index_;
  int64_t rows_ = 0;  // By the footer.
  size_t memory_bytes_ = 0;

  pages::ParquetFile reader_;
  std::unique_ptr<pages::RowGroupReader> group_;  // Null until the first ReadBatch.
  pages::ParquetFile nanos_reader_;
  std::unique_ptr<pages::RowGroupReader> nanos_group_;
  int64_t batch_rows_;
  int64_t rows_read_ = 0;
  bool read_all_ = false;
};

class ParquetDecoder final : public Decoder {
 public:
  explicit ParquetDecoder(OpenedParquet file) : file_(std::make_shared<OpenedParquet>(std::move(file))) {}

  arrow::FieldVector columns() const override { return file_->schema->fields(); }
  bool exhausted() const override { return next_ == file_->metadata->num_row_groups(); }

  absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Mapping>& mapping) override {
    if (exhausted()) return nullptr;
    try {
      auto block = std::make_unique<RowGroupBlock>(file_, next_, rows_, mapping);
      rows_ += file_->metadata->RowGroup(next_++)->num_rows();
      return block;
    } catch (const parquet::ParquetException& error) {
      return absl::DataLossError(absl::StrCat(file_->input.file().name, ": ", error.what()));
    }
  }

 private:
  const std::shared_ptr<const OpenedParquet> file_;
  int next_ = 0;
  uint64_t rows_ = 0;  // In the row groups so far.
};

void FindSpecialTypes(const parquet::arrow::SchemaManifest& manifest, OpenedParquet& file) {
  const parquet::SchemaDescriptor& leaves = *file.metadata->schema();
  arrow::FieldVector fields = file.schema->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    fields[i] = WithSpecialTypes(manifest.schema_fields[i], leaves);
    file.has_special_types |= fields[i] != manifest.schema_fields[i].field;
  }
  file.schema = arrow::schema(std::move(fields));

  const auto column_of = [&](int leaf) {
    return leaves.group_node()->FieldIndex(*leaves.GetColumnRoot(leaf));
  };
  std::set<int> columns;
  for (int leaf = 0; leaf < leaves.num_columns(); ++leaf) {
    if (leaves.Column(leaf)->physical_type() == parquet::Type::INT96) columns.insert(column_of(leaf));
  }
  file.int96_columns.assign(columns.begin(), columns.end());
  for (int leaf = 0; !columns.empty() && leaf < leaves.num_columns(); ++leaf) {
    if (columns.contains(column_of(leaf))) file.int96_leaves.push_back(leaf);
  }
}

arrow::Status CheckFooterSize(arrow::io::RandomAccessFile& bytes) {
  ARROW_ASSIGN_OR_RAISE(const int64_t size, bytes.GetSize());
  std::array<uint32_t, 2> tail{};  // The footer's size, and the magic number.
  if (size >= 8) ARROW_RETURN_NOT_OK(bytes.ReadAt(size - 8, 8, tail.data()));
  if (tail[0] <= kMaxFooterBytes || tail[0] >= size) return arrow::Status::OK();
  return arrow::Status::Invalid("its footer is over the limit of ", ByteSize(kMaxFooterBytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Decoder>> OpenParquetDecoder(const io::Input& input,
                                                            const DecodeLimits& limits) {
  OpenedParquet file{.input = input, .limits = limits};
  HEADRACE_ASSIGN_OR_RETURN(file.bytes, input.Seekable());
  file.stored_bytes = input.stored_size();
  if (input.file().s3) file.buffer_bytes = 1 << 20;  // Each read is a request.
  if (file.bounded()) {
    file.buffer_bytes = 16 << 10;  // So that the buffers of a wide table fit the pool.
    HEADRACE_RETURN_IF_ERROR(input.Named(CheckFooterSize(*file.bytes)));
  }
  HEADRACE_ASSIGN_OR_RETURN(const pages::ParquetFile opened, input.Named(OpenReader(file)));
  parquet::arrow::FileReader* const reader = opened.reader.get();
  file.metadata = reader->parquet_reader()->metadata();
  HEADRACE_RETURN_IF_ERROR(input.Named(reader->GetSchema(&file.schema)));
  FindSpecialTypes(reader->manifest(), file);
  file.limits.batch_bytes = limits.BatchBytes(file.metadata->num_columns(), limits.batch_bytes);
  file.leaves.resize(file.metadata->num_columns());
  std::iota(file.leaves.begin(), file.leaves.end(), 0);
  return std::make_unique<ParquetDecoder>(std::move(file));
}

}  // namespace headrace::formats
