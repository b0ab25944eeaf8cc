// ArrowEncoder, of headrace/chunk.h.
#include "base/status.h"
#include "encoder/c_array.h"
#include "encoder/c_schema.h"
#include "encoder/schema_message.h"
#include "headrace/chunk.h"

namespace headrace {

struct ArrowEncoder::State {
  encoder::Field root;
  std::string schema;
};

ArrowEncoder::ArrowEncoder(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<ArrowEncoder> ArrowEncoder::Make(const ArrowSchema& schema) {
  auto state = std::make_shared<State>();
  HEADRACE_ASSIGN_OR_RETURN(state->root, encoder::ReadSchema(schema));
  state->schema = encoder::SchemaMessageOf(state->root);
  return ArrowEncoder(std::move(state));
}

const std::string& ArrowEncoder::schema() const { return state_->schema; }

absl::StatusOr<std::vector<Chunk>> ArrowEncoder::Encode(ArrowArray& array, size_t max_bytes) const {
  return encoder::EncodeArray(state_->root.children, array, max_bytes);
}

}  // namespace headrace
