#include "capi/arrow_data.h"

namespace headrace::capi {
namespace {

absl::Status NoArrow() {
  return absl::UnimplementedError("this build of Headrace has no Arrow; send opaque bytes");
}

class UntakenArray final : public TakenRows {
 public:
  absl::StatusOr<std::vector<Chunk>> Encode(const ArrowSchemaPtr&, size_t) override { return NoArrow(); }
  void GiveBack() override {}
};

}  // namespace

std::shared_ptr<TakenRows> TakeArrowArray(ArrowArray&) { return std::make_shared<UntakenArray>(); }

absl::StatusOr<ArrowSchemaPtr> SetArrowSchema(LoadSpec&, const ArrowSchema&) { return NoArrow(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
absl::StatusOr<Receipt> LoadArrowStream(Client*, absl::StatusOr<LoadSpec>, ArrowArrayStream&) {
  return NoArrow();
}

absl::StatusOr<std::shared_ptr<const ArrowLoad>> ArrowLoad::Make(const LoadSpec&) { return nullptr; }

}  // namespace headrace::capi
