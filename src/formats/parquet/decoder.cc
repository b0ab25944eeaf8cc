#include "formats/parquet/decoder.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_dict.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/dictionary_strings.h"
#include "formats/parquet/special_types.h"
#include "formats/typed_block.h"

namespace headrace::formats {
namespace {

// Strings are read as a dictionary only if that is this small, since Arrow copies it for every batch.
constexpr int64_t kSmallDictionaryBytes = 8 << 10;
// With a bounded pool. Arrow parses the footer into memory that is not the pool's.
constexpr uint32_t kMaxFooterBytes = 4 << 20;

struct ParquetFile {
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
  std::vector<int> string_leaves;  // Of the top-level columns that hold text or bytes.
  uint64_t stored_bytes = 0;
  int64_t buffer_bytes = 64 << 10;  // For each column.
};

// Arrow's reader is not thread-safe, so each block has its own, over the same footer.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> NewArrowReader(
    const ParquetFile& file, const std::vector<int>& coded_leaves = {},
    arrow::TimeUnit::type int96_unit = arrow::TimeUnit::MILLI) {
  arrow::MemoryPool* const pool = file.bounded() ? file.limits.bounded_pool : arrow::default_memory_pool();
  parquet::ReaderProperties pages(pool);
  pages.enable_buffered_stream();
  pages.set_buffer_size(file.buffer_bytes);
  pages.set_page_checksum_verification(true);
  if (file.bounded()) {
    pages.set_thrift_string_size_limit(kMaxFooterBytes);
    pages.set_thrift_container_size_limit(kMaxFooterBytes / 64);
  }
  parquet::ArrowReaderProperties columns(/*use_threads=*/false);
  columns.set_pre_buffer(false);
  columns.set_coerce_int96_timestamp_unit(int96_unit);
  columns.set_arrow_extensions_enabled(true);
  for (const int leaf : coded_leaves) columns.set_read_dictionary(leaf, true);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(file.bytes, pages, file.metadata));
  return builder.memory_pool(pool)->properties(columns)->Build();
}

// Expands the columns that were read as dictionaries only for speed, and restores special types. `nanos` has
// the file's `int96_columns`, if there are any.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> InFileTypes(const arrow::RecordBatch& batch,
                                                               const arrow::RecordBatch* nanos,
                                                               const ParquetFile& file, bool truncate_times) {
  arrow::ArrayVector columns = batch.columns();
  arrow::FieldVector fields = file.schema->fields();
  arrow::ArrayVector in_nanos(columns.size());
  for (size_t i = 0; i < file.int96_columns.size(); ++i) {
    if (nanos == nullptr || nanos->num_rows() != batch.num_rows())
      return arrow::Status::Invalid("its columns differ in length");
    in_nanos[file.int96_columns[i]] = nanos->column(i);
  }
  if (file.has_special_types) ARROW_RETURN_NOT_OK(batch.Validate());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i]->type_id() == arrow::Type::DICTIONARY && !arrow::is_dictionary(fields[i]->type()->id())) {
      ARROW_ASSIGN_OR_RAISE(columns[i],
                            LookUpStrings(static_cast<const arrow::DictionaryArray&>(*columns[i])));
    } else if (file.has_special_types) {
      ARROW_ASSIGN_OR_RAISE(columns[i],
                            RestoreSpecialTypes(columns[i], in_nanos[i], fields[i]->type(), truncate_times));
      fields[i] = fields[i]->WithType(columns[i]->type());
    }
  }
  return arrow::RecordBatch::Make(file.has_special_types ? arrow::schema(fields) : file.schema,
                                  batch.num_rows(), std::move(columns));
}

class RowGroupBlock final : public TypedBlock {
 public:
  RowGroupBlock(std::shared_ptr<const ParquetFile> file, int index, uint64_t rows_before,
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
    for (const int leaf : file_->string_leaves) {
      const auto chunk = group->ColumnChunk(leaf);
      // Writers fall back to plain values when a dictionary grows. Under 4 bytes a row, few can be plain.
      if (chunk->has_dictionary_page() && chunk->total_uncompressed_size() / 4 < rows_ &&
          chunk->dictionary_page_offset() > 0 && chunk->data_page_offset() > 0 &&
          chunk->data_page_offset() - chunk->dictionary_page_offset() <= kSmallDictionaryBytes) {
        coded_leaves_.push_back(leaf);
      }
    }
  }

  size_t memory_bytes() const override { return memory_bytes_; }

 private:
  bool read_all() const override { return read_all_; }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ReadBatch() override {
    const io::Input& input = file_->input;
    const std::string place = absl::StrCat(" row group ", index_ + 1);
    if (!reader_) {
      HEADRACE_ASSIGN_OR_RETURN(reader_, input.Named(NewArrowReader(*file_, coded_leaves_), place));
      reader_->set_batch_size(batch_rows_);
      HEADRACE_ASSIGN_OR_RETURN(batches_, input.Named(reader_->GetRecordBatchReader({index_}), place));
    }
    HEADRACE_ASSIGN_OR_RETURN(auto batch, input.Named(batches_->Next(), place));
    if (batch) rows_read_ += batch->num_rows();
    read_all_ = !batch || rows_read_ >= rows_;
    if (batch && read_all_) {
      HEADRACE_ASSIGN_OR_RETURN(const auto surplus, input.Named(batches_->Next(), place));
      if (surplus) rows_read_ += surplus->num_rows();
    }
    if (read_all_ && rows_read_ != rows_) {
      return absl::DataLossError(
          absl::StrCat(origin().name, place, " holds ", rows_read_, " rows, but the footer says ", rows_));
    }
    if (!batch) return batch;
    if (!coded_leaves_.empty() || file_->has_special_types) {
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
    reader_->set_batch_size(batch_rows_);
    return batch;
  }

  // The same rows as the last batch, of the file's `int96_columns`, in nanoseconds. Null if there are no such
  // columns.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadInt96Again() {
    if (file_->int96_columns.empty()) return nullptr;
    if (!nanos_reader_) {
      ARROW_ASSIGN_OR_RAISE(nanos_reader_, NewArrowReader(*file_, {}, arrow::TimeUnit::NANO));
      ARROW_ASSIGN_OR_RAISE(nanos_batches_,
                            nanos_reader_->GetRecordBatchReader({index_}, file_->int96_leaves));
    }
    nanos_reader_->set_batch_size(batch_rows_);
    return nanos_batches_->Next();
  }

  const std::shared_ptr<const ParquetFile> file_;
  const int index_;
  std::vector<int> coded_leaves_;  // Read as dictionaries.
  int64_t rows_ = 0;               // By the footer.
  size_t memory_bytes_ = 0;

  std::unique_ptr<parquet::arrow::FileReader> reader_;  // Null until the first ReadBatch.
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::unique_ptr<parquet::arrow::FileReader> nanos_reader_;
  std::unique_ptr<arrow::RecordBatchReader> nanos_batches_;
  int64_t batch_rows_;
  int64_t rows_read_ = 0;
  bool read_all_ = false;
};

class ParquetDecoder final : public Decoder {
 public:
  explicit ParquetDecoder(ParquetFile file) : file_(std::make_shared<ParquetFile>(std::move(file))) {}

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
  const std::shared_ptr<const ParquetFile> file_;
  int next_ = 0;
  uint64_t rows_ = 0;  // In the row groups so far.
};

void FindSpecialTypes(const parquet::arrow::SchemaManifest& manifest, ParquetFile& file) {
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
  ParquetFile file{.input = input, .limits = limits};
  HEADRACE_ASSIGN_OR_RETURN(file.bytes, input.Seekable());
  file.stored_bytes = input.stored_size();
  if (input.file().s3) file.buffer_bytes = 1 << 20;  // Each read is a request.
  if (file.bounded()) {
    file.buffer_bytes = 16 << 10;  // So that the buffers of a wide table fit the pool.
    HEADRACE_RETURN_IF_ERROR(input.Named(CheckFooterSize(*file.bytes)));
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto reader, input.Named(NewArrowReader(file)));
  file.metadata = reader->parquet_reader()->metadata();
  HEADRACE_RETURN_IF_ERROR(input.Named(reader->GetSchema(&file.schema)));
  FindSpecialTypes(reader->manifest(), file);
  file.limits.batch_bytes = limits.BatchBytes(file.metadata->num_columns(), limits.batch_bytes);
  // LookUpStrings allocates outside the bounded pool, so with one, no column is read as a dictionary.
  for (const parquet::arrow::SchemaField& column : reader->manifest().schema_fields) {
    if (!file.bounded() && arrow::is_binary_like(column.field->type()->id()))
      file.string_leaves.push_back(column.column_index);
  }
  return std::make_unique<ParquetDecoder>(std::move(file));
}

}  // namespace headrace::formats
