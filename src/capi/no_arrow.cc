#include "capi/arrow_load.h"

namespace headrace::capi {

absl::StatusOr<std::shared_ptr<const ArrowLoad>> ArrowLoad::Make(const LoadSpec&) { return nullptr; }

}  // namespace headrace::capi
