#include "capi/arrow_load.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "headrace/columnar.h"

namespace headrace::capi {
namespace {

class ChunkReader final : public arrow::RecordBatchReader {
 public:
  ChunkReader(ChunkDecoder decoder, ArrowLoad::Source source)
      : decoder_(std::move(decoder)), source_(std::move(source)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return decoder_.schema(); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    batch->reset();
    if (error_.ok()) error_ = CatchExceptions("Headrace", [&] { return Next(*batch); });
    if (error_.ok()) return arrow::Status::OK();
    return {absl::IsInvalidArgument(error_) ? arrow::StatusCode::Invalid : arrow::StatusCode::IOError,
            MessageOf(error_)};
  }

 private:
  absl::Status Next(std::shared_ptr<arrow::RecordBatch>& batch) {
    if (next_ == chunks_.size()) {
      HEADRACE_ASSIGN_OR_RETURN(chunks_, source_.next());
      next_ = 0;
      if (chunks_.empty()) return absl::OkStatus();
    }
    auto decoded = decoder_.Decode(std::exchange(chunks_[next_++], {}));
    if (!decoded.ok() && source_.on_malformed) source_.on_malformed(decoded.status());
    HEADRACE_ASSIGN_OR_RETURN(batch, std::move(decoded));
    return absl::OkStatus();
  }

  const ChunkDecoder decoder_;
  const ArrowLoad::Source source_;
  std::vector<Chunk> chunks_;
  size_t next_ = 0;
  absl::Status error_;
};

class DecodedLoad final : public ArrowLoad {
 public:
  explicit DecodedLoad(ChunkDecoder decoder) : decoder_(std::move(decoder)) {}
  ~DecodedLoad() override {
    if (schema_.release != nullptr) schema_.release(&schema_);
  }
  DecodedLoad(const DecodedLoad&) = delete;
  DecodedLoad& operator=(const DecodedLoad&) = delete;

  absl::Status ExportSchema() { return FromArrow(arrow::ExportSchema(*decoder_.schema(), &schema_)); }

  const ArrowSchema* schema() const override { return &schema_; }
  absl::Status Export(Source source, ArrowArrayStream& stream) const override {
    return FromArrow(
        arrow::ExportRecordBatchReader(std::make_shared<ChunkReader>(decoder_, std::move(source)), &stream));
  }

 private:
  const ChunkDecoder decoder_;
  ArrowSchema schema_{};
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ArrowLoad>> ArrowLoad::Make(const LoadSpec& spec) {
  if (spec.format != kArrowFormat) return nullptr;
  HEADRACE_ASSIGN_OR_RETURN(ChunkDecoder decoder, ChunkDecoder::Make(spec));
  auto load = std::make_shared<DecodedLoad>(std::move(decoder));
  HEADRACE_RETURN_IF_ERROR(load->ExportSchema());
  return load;
}

}  // namespace headrace::capi
