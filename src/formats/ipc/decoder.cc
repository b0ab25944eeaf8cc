#include "formats/ipc/decoder.h"

#include <string_view>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>

#include "base/status.h"
#include "formats/typed_block.h"

namespace headrace::formats {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

class IpcBlock final : public TypedBlock {
 public:
  IpcBlock(std::string name, std::shared_ptr<const Mapping> mapping, const DecodeLimits& limits,
           uint64_t rows_before, BatchPtr batch)
      : TypedBlock(std::move(name), std::move(mapping), limits, rows_before), unread_(std::move(batch)) {}

  size_t memory_bytes() const override { return arrow::util::TotalBufferSize(*unread_); }

 private:
  absl::StatusOr<BatchPtr> ReadBatch() override { return std::move(unread_); }
  bool read_all() const override { return !unread_; }

  BatchPtr unread_;
};

// Exactly one of `file_` and `stream_` is set.
//
// Streams may follow one another, as `cat` joins them, and each must have its end marker. The format lets a
// writer leave that out, but then a writer that died between two batches would pass for one that finished.
class IpcDecoder final : public Decoder {
 public:
  IpcDecoder(io::Input input, DecodeLimits limits) : input_(std::move(input)), limits_(std::move(limits)) {
    options_.use_threads = false;
    if (limits_.bounded_pool != nullptr) options_.memory_pool = limits_.bounded_pool;
  }

  absl::Status Open() {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input_.Named(input_.stream().Peek(6)));
    if (start != "ARROW1") return BeginStream();
    HEADRACE_ASSIGN_OR_RETURN(const auto bytes, input_.Seekable());
    HEADRACE_ASSIGN_OR_RETURN(file_, input_.Named(arrow::ipc::RecordBatchFileReader::Open(bytes, options_)));
    schema_ = file_->schema();
    exhausted_ = file_->num_record_batches() == 0;
    return absl::OkStatus();
  }

  arrow::FieldVector columns() const override { return schema_->fields(); }
  bool exhausted() const override { return exhausted_; }

  absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Mapping>& mapping) override {
    if (exhausted_) return nullptr;
    ++batches_;
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, file_ ? NextOfFile() : NextOfStream());
    if (!batch) return nullptr;
    auto block = std::make_unique<IpcBlock>(input_.file().name, mapping, limits_, rows_, batch);
    rows_ += batch->num_rows();
    const uint64_t position =
        file_ ? input_.stored_size() / file_->num_record_batches() * batches_ : input_.stored_position();
    block->AddProgress(position - std::exchange(position_, position));
    return block;
  }

 private:
  std::string Place() const { return absl::StrCat(" batch ", batches_); }

  absl::StatusOr<BatchPtr> NextOfFile() {
    exhausted_ = batches_ == file_->num_record_batches();
    return input_.Named(file_->ReadRecordBatch(static_cast<int>(batches_ - 1)), Place());
  }

  absl::Status BeginStream() {
    HEADRACE_ASSIGN_OR_RETURN(
        stream_, input_.Named(arrow::ipc::RecordBatchStreamReader::Open(&input_.stream(), options_)));
    if (!schema_) schema_ = stream_->schema();
    if (schema_->Equals(*stream_->schema())) return absl::OkStatus();
    return absl::InvalidArgumentError(input_.file().name + " holds a second stream with other columns");
  }

  absl::StatusOr<BatchPtr> NextOfStream() {
    constexpr std::string_view kEndMarker("\xff\xff\xff\xff\0\0\0\0", 8);
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr batch, input_.Named(stream_->Next(), Place()));
      if (!batch && input_.stream().came_short()) {
        return absl::DataLossError(input_.file().name +
                                   " has no end-of-stream marker, so it may be cut short");
      }
      // Looking past a batch tells a caller that it was the only one. But on a pipe, that could take long.
      if (batch && !input_.file().regular) return batch;
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view rest,
                                input_.Named(input_.stream().Peek(kEndMarker.size() + 1)));
      // Arrow's legacy format has only the second half of the marker.
      exhausted_ = batch ? rest == kEndMarker || rest == kEndMarker.substr(4) : rest.empty();
      if (batch || exhausted_) return batch;
      HEADRACE_RETURN_IF_ERROR(BeginStream());
    }
  }

  const io::Input input_;
  const DecodeLimits limits_;
  arrow::ipc::IpcReadOptions options_ = arrow::ipc::IpcReadOptions::Defaults();
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::shared_ptr<arrow::Schema> schema_;
  int64_t batches_ = 0;    // Including the one that is being read.
  uint64_t rows_ = 0;      // In the blocks so far.
  uint64_t position_ = 0;  // The stored bytes that those blocks stand for.
  bool exhausted_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Decoder>> OpenIpcDecoder(const io::Input& input, const DecodeLimits& limits) {
  auto decoder = std::make_unique<IpcDecoder>(input, limits);
  HEADRACE_RETURN_IF_ERROR(decoder->Open());
  return decoder;
}

}  // namespace headrace::formats
