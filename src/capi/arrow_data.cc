#include "capi/arrow_data.h"

#include <absl/cleanup/cleanup.h>
#include <arrow/array/array_nested.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "headrace/columnar.h"

namespace headrace::capi {
namespace {

// Arrow's own import of a record batch refuses a slice.
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ImportRows(ArrowArray& array,
                                                               const ArrowSchemaPtr& schema) {
  const auto imported = FromArrow(arrow::ImportArray(&array, arrow::struct_(schema->fields())));
  if (!imported.ok()) return Annotate(imported.status(), "importing an Arrow array");
  const auto& rows = static_cast<const arrow::StructArray&>(**imported);
  if (rows.null_count() > 0) return RefusedError("a whole row of the Arrow array is NULL");
  return arrow::RecordBatch::Make(schema, rows.length(), rows.fields());
}

absl::Status SourceStatus(ArrowArrayStream& source, int code) {
  if (code == 0) return absl::OkStatus();
  const char* const message = source.get_last_error(&source);
  return absl::InternalError("reading the source: " +
                             (message != nullptr ? message : "error " + std::to_string(code)));
}

class TakenArray final : public TakenRows {
 public:
  explicit TakenArray(ArrowArray& array) : home_(array), array_(array) { array.release = nullptr; }
  ~TakenArray() override {
    if (array_.release != nullptr) array_.release(&array_);
  }

  absl::StatusOr<std::vector<Chunk>> Encode(const ArrowSchemaPtr& schema, size_t max_bytes) override {
    if (schema == nullptr) return RefusedError("an Arrow array needs a load with an arrow_schema");
    if (array_.release == nullptr) return RefusedError("the Arrow array has been released");
    // Arrow imports a stand-in, so that the array itself can still be given back.
    ArrowArray stand_in = array_;
    stand_in.private_data = new std::shared_ptr<TakenRows>(shared_from_this());
    stand_in.release = [](ArrowArray* array) {
      array->release = nullptr;
      delete static_cast<std::shared_ptr<TakenRows>*>(array->private_data);
    };
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, ImportRows(stand_in, schema));
    return EncodeChunks(*batch, max_bytes);
  }

  void GiveBack() override { home_.release = std::exchange(array_.release, nullptr); }

 private:
  ArrowArray& home_;  // Valid only during the host's call.
  ArrowArray array_;
};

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

std::shared_ptr<TakenRows> TakeArrowArray(ArrowArray& array) { return std::make_shared<TakenArray>(array); }

absl::StatusOr<ArrowSchemaPtr> SetArrowSchema(LoadSpec& spec, const ArrowSchema& schema) {
  if (schema.release == nullptr) return RefusedError("the Arrow schema has been released");
  ArrowSchema stand_in = schema;
  stand_in.release = [](ArrowSchema* self) { self->release = nullptr; };
  auto imported = FromArrow(arrow::ImportSchema(&stand_in));
  if (!imported.ok()) return Annotate(imported.status(), "importing an Arrow schema");
  HEADRACE_RETURN_IF_ERROR(SetSchema(spec, **imported));
  return imported;
}

absl::StatusOr<Receipt> LoadArrowStream(Client* client, absl::StatusOr<LoadSpec> spec,
                                        ArrowArrayStream& source) {
  if (source.release == nullptr) return RefusedError("the Arrow stream has been released");
  const absl::Cleanup release = [&] { source.release(&source); };
  HEADRACE_RETURN_IF_ERROR(spec.status());
  ArrowSchema exported{};
  HEADRACE_RETURN_IF_ERROR(SourceStatus(source, source.get_schema(&source, &exported)));
  HEADRACE_ASSIGN_OR_RETURN(const ArrowSchemaPtr schema, FromArrow(arrow::ImportSchema(&exported)));
  HEADRACE_RETURN_IF_ERROR(SetSchema(*spec, *schema));
  if (spec->order == Order::kParallel) spec->order = Order::kSerial;
  HEADRACE_ASSIGN_OR_RETURN(const auto stream, client->OpenStream(*std::move(spec)));
  const auto producer = stream->NewProducer();
  while (!stream->duplicate()) {
    ArrowArray array{};
    HEADRACE_RETURN_IF_ERROR(SourceStatus(source, source.get_next(&source, &array)));
    if (array.release == nullptr) break;
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, ImportRows(array, schema));
    HEADRACE_RETURN_IF_ERROR(Append(*producer, *batch));
  }
  return stream->Commit();
}

absl::StatusOr<std::shared_ptr<const ArrowLoad>> ArrowLoad::Make(const LoadSpec& spec) {
  if (spec.format != kArrowFormat) return nullptr;
  HEADRACE_ASSIGN_OR_RETURN(ChunkDecoder decoder, ChunkDecoder::Make(spec));
  auto load = std::make_shared<DecodedLoad>(std::move(decoder));
  HEADRACE_RETURN_IF_ERROR(load->ExportSchema());
  return load;
}

}  // namespace headrace::capi
