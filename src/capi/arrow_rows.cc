#include "capi/arrow_rows.h"

#include <utility>

#include <absl/cleanup/cleanup.h>

#include "base/status.h"
#include "encoder/c_structs.h"

namespace headrace::capi {
namespace {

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

  absl::StatusOr<std::vector<Chunk>> Encode(const TableEncoder& encoder, size_t max_bytes) override {
    if (!encoder) return RefusedError("an Arrow array needs a load with an arrow_schema");
    if (array_.release == nullptr) return RefusedError("the Arrow array has been released");
    // The encoder takes a stand-in, so that the array itself can still be given back.
    ArrowArray stand_in = array_;
    stand_in.private_data = new std::shared_ptr<TakenRows>(shared_from_this());
    stand_in.release = [](ArrowArray* array) {
      array->release = nullptr;
      delete static_cast<std::shared_ptr<TakenRows>*>(array->private_data);
    };
    return encoder->Encode(stand_in, max_bytes);
  }

  void GiveBack() override { home_.release = std::exchange(array_.release, nullptr); }

 private:
  ArrowArray& home_;  // Valid only during the host's call.
  ArrowArray array_;
};

}  // namespace

std::shared_ptr<TakenRows> TakeArrowArray(ArrowArray& array) { return std::make_shared<TakenArray>(array); }

absl::StatusOr<ArrowEncoder> SetArrowSchema(LoadSpec& spec, const ArrowSchema& schema) {
  HEADRACE_ASSIGN_OR_RETURN(ArrowEncoder encoder, ArrowEncoder::Make(schema));
  spec.format = kArrowFormat;
  spec.schema = encoder.schema();
  return encoder;
}

absl::StatusOr<Receipt> LoadArrowStream(Client* client, absl::StatusOr<LoadSpec> spec,
                                        ArrowArrayStream& source) {
  if (source.release == nullptr) return RefusedError("the Arrow stream has been released");
  ArrowSchema schema{};
  const absl::Cleanup release = [&] {
    if (schema.release != nullptr) schema.release(&schema);
    source.release(&source);
  };
  HEADRACE_RETURN_IF_ERROR(spec.status());
  HEADRACE_RETURN_IF_ERROR(SourceStatus(source, source.get_schema(&source, &schema)));
  HEADRACE_ASSIGN_OR_RETURN(const ArrowEncoder encoder, SetArrowSchema(*spec, schema));
  if (spec->order == Order::kParallel) spec->order = Order::kSerial;
  HEADRACE_ASSIGN_OR_RETURN(const auto stream, client->OpenStream(*std::move(spec)));
  const auto producer = stream->NewProducer();
  while (!stream->duplicate()) {
    ArrowArray array{};
    HEADRACE_RETURN_IF_ERROR(SourceStatus(source, source.get_next(&source, &array)));
    if (array.release == nullptr) break;
    HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, encoder.Encode(array, producer->max_chunk_bytes()));
    for (Chunk& chunk : chunks) HEADRACE_RETURN_IF_ERROR(producer->Append(std::move(chunk)));
  }
  return stream->Commit();
}

}  // namespace headrace::capi
