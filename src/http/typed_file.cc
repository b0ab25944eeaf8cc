#include "http/typed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "base/temporary_file.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "formats/reader.h"

namespace headrace::http {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

constexpr int64_t kBatchBytes = 512 << 10;
constexpr uint32_t kMaxFooterBytes = 4 << 20;

class SpooledFile final : public TypedFile {
 public:
  SpooledFile(int fd, Budget& quota) : fd_(fd), quota_(quota) {}
  ~SpooledFile() override {
    if (!file_) close(fd_);
  }

  absl::Status Write(std::string_view bytes) override {
    constexpr size_t kQuotaStep = size_t{16} << 20;
    size_ += static_cast<int64_t>(bytes.size());
    while (std::cmp_less(reserved_, size_)) {
      const size_t step = std::clamp(quota_.capacity() / 64, size_t{1}, kQuotaStep);
      absl::StatusOr<Reservation> more = quota_.TryReserve(step, {});
      if (!more.ok()) {
        return absl::ResourceExhaustedError(
            "the Parquet and Arrow bodies under way are over the spill quota of " +
            ByteSize(quota_.capacity()));
      }
      reservations_.push_back(*std::move(more));
      reserved_ += step;
    }
    while (!bytes.empty()) {
      const ssize_t count = write(fd_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR)
        return absl::ErrnoToStatus(errno, "cannot keep the body in a temporary file");
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Open(const LoadOptions& options, const Table& table,
                                   arrow::MemoryPool& pool) override {
    const BodyFormat format = options.format;
    const std::vector<std::string>& wanted = options.columns;
    name_ = format == BodyFormat::kParquet ? "the Parquet body" : "the Arrow body";
    lseek(fd_, 0, SEEK_SET);
    HEADRACE_ASSIGN_OR_RETURN(file_, FromArrow(arrow::io::ReadableFile::Open(fd_, &pool)));
    HEADRACE_ASSIGN_OR_RETURN(const auto schema,
                              Named(format == BodyFormat::kParquet ? OpenParquet(pool) : OpenIpc(pool)));

    std::set<std::string> names;
    for (const std::string& name : wanted) names.insert(absl::AsciiStrToLower(name));
    arrow::FieldVector fields;
    std::optional<int> operation;
    for (int i = 0; i < schema->num_fields(); ++i) {
      const std::string& name = schema->field(i)->name();
      if (NamesOperation(name)) {
        if (!table.has_key()) return NeedsKeyTable("the column " + Quoted(name));
        if (operation || options.all_deletes) return RefusedError("the operation is given in two ways");
        operation = i;
        names.erase(absl::AsciiStrToLower(name));
        continue;
      }
      if ((!wanted.empty() && names.erase(absl::AsciiStrToLower(name)) == 0) || !table.Has(name)) continue;
      layout_.file_columns.push_back(i);
      fields.push_back(schema->field(i)->WithNullable(true));
    }
    if (!names.empty()) return RefusedError(absl::StrCat(name_, " has no column ", Quoted(*names.begin())));
    if (fields.empty())
      return RefusedError(absl::StrCat(name_, " has no column of table ", Quoted(table.name())));
    if (operation) {
      layout_.file_columns.push_back(*operation);
      fields.push_back(schema->field(*operation)->WithNullable(true));
    }
    layout_.schema = arrow::schema(std::move(fields));
    return table.Encode(*layout_.schema);
  }

  absl::StatusOr<BatchPtr> Next() override {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, Named(parquet_ ? NextOfParquet() : NextOfIpc()));
    return batch ? Named(formats::Arrange(*batch, layout_)) : nullptr;
  }

  bool exhausted() const override { return exhausted_; }

 private:
  template <typename T>
  absl::StatusOr<T> Named(arrow::Result<T> result) const {
    if (!result.ok()) return RefusedError(absl::StrCat(name_, ": ", result.status().message()));
    return result.MoveValueUnsafe();
  }

  arrow::Result<std::shared_ptr<arrow::Schema>> OpenParquet(arrow::MemoryPool& pool) {
    // What the footer is parsed into does not come from the pool.
    std::array<uint32_t, 2> tail{};
    if (size_ >= 8) ARROW_RETURN_NOT_OK(file_->ReadAt(size_ - 8, 8, tail.data()));
    if (tail[0] > kMaxFooterBytes && tail[0] < size_) {
      return arrow::Status::Invalid("its footer is over the limit of ", ByteSize(kMaxFooterBytes));
    }
    parquet::ReaderProperties pages(&pool);
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    pages.set_thrift_string_size_limit(kMaxFooterBytes);
    pages.set_thrift_container_size_limit(kMaxFooterBytes / 64);
    parquet::ArrowReaderProperties columns(/*use_threads=*/false);
    columns.set_pre_buffer(false);
    columns.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    columns.set_arrow_extensions_enabled(true);
    columns.set_batch_size(kFirstRows);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file_, pages));
    ARROW_ASSIGN_OR_RAISE(parquet_, builder.memory_pool(&pool)->properties(columns)->Build());
    rows_left_ = parquet_->parquet_reader()->metadata()->num_rows();
    ARROW_ASSIGN_OR_RAISE(batches_, parquet_->GetRecordBatchReader());
    return batches_->schema();
  }

  arrow::Result<BatchPtr> NextOfParquet() {
    ARROW_ASSIGN_OR_RAISE(BatchPtr batch, batches_->Next());
    if (batch) rows_left_ -= batch->num_rows();
    exhausted_ = rows_left_ <= 0;
    if (exhausted_ && batch) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr more, batches_->Next());
      if (more) rows_left_ = -1;
    }
    if (rows_left_ < 0 || (!batch && !exhausted_))
      return arrow::Status::Invalid("its rows do not add up to its footer's");
    if (!batch) return batch;
    // The footer does not tell how large dictionary-encoded values are, so each batch sizes the next.
    const int64_t fitting = batch->num_rows() * kBatchBytes / (1 + arrow::util::TotalBufferSize(*batch));
    parquet_->set_batch_size(std::clamp<int64_t>(fitting, 1, 1 << 16));
    return batch;
  }

  arrow::Result<std::shared_ptr<arrow::Schema>> OpenIpc(arrow::MemoryPool& pool) {
    arrow::ipc::IpcReadOptions options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    options.memory_pool = &pool;
    ARROW_ASSIGN_OR_RAISE(const auto start, file_->ReadAt(0, 6));
    if (std::string_view(*start) == "ARROW1") {
      ARROW_ASSIGN_OR_RAISE(ipc_file_, arrow::ipc::RecordBatchFileReader::Open(file_, options));
      return ipc_file_->schema();
    }
    ARROW_RETURN_NOT_OK(file_->Seek(0));
    ARROW_ASSIGN_OR_RAISE(batches_, arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    return batches_->schema();
  }

  arrow::Result<BatchPtr> NextOfIpc() {
    if (ipc_file_) {
      if (next_batch_ == ipc_file_->num_record_batches()) return nullptr;
      exhausted_ = next_batch_ + 1 == ipc_file_->num_record_batches();
      return ipc_file_->ReadRecordBatch(next_batch_++);
    }
    ARROW_ASSIGN_OR_RAISE(const int64_t start, file_->Tell());
    ARROW_ASSIGN_OR_RAISE(BatchPtr batch, batches_->Next());
    ARROW_ASSIGN_OR_RAISE(const int64_t end, file_->Tell());
    if (!batch && end < size_) return arrow::Status::Invalid("it goes on after the end of its stream");
    ARROW_ASSIGN_OR_RAISE(exhausted_, IsEndMarker(batch ? end : std::max(start, size_ - 8)));
    // A writer that dies between two batches leaves what is otherwise a whole stream.
    if (!batch && !exhausted_)
      return arrow::Status::Invalid("it ends without the marker of a stream's end, so it may be cut short");
    ARROW_RETURN_NOT_OK(file_->Seek(end));
    return batch;
  }

  // Whether that is all that follows `position`. Arrow's legacy format has only its second half. Moves the
  // file's own position.
  arrow::Result<bool> IsEndMarker(int64_t position) {
    constexpr std::string_view kEndMarker("\xff\xff\xff\xff\0\0\0\0", 8);
    if (size_ - position != 8 && size_ - position != 4) return false;
    ARROW_ASSIGN_OR_RAISE(const auto rest, file_->ReadAt(position, size_ - position));
    return kEndMarker.ends_with(std::string_view(*rest));
  }

  static constexpr int64_t kFirstRows = 256;

  const int fd_;  // Owned by `file_`, once there is one.
  Budget& quota_;
  std::vector<Reservation> reservations_;
  size_t reserved_ = 0;
  int64_t size_ = 0;
  const char* name_ = "";
  std::shared_ptr<arrow::io::ReadableFile> file_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> ipc_file_;
  std::shared_ptr<arrow::RecordBatchReader> batches_;
  formats::Layout layout_;
  int64_t rows_left_ = 0;
  int next_batch_ = 0;
  bool exhausted_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<TypedFile>> TypedFile::Create(const std::string& folder, Budget& quota) {
  HEADRACE_ASSIGN_OR_RETURN(const int fd, OpenTemporaryFile(folder));
  return std::make_shared<SpooledFile>(fd, quota);
}

}  // namespace headrace::http
