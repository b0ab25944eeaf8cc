// Giving a host the rows of a load as Arrow structs. A build without Arrow has no_arrow.cc in place of
// arrow_load.cc.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "headrace/chunk.h"
#include "headrace/load.h"

struct ArrowArrayStream;

namespace headrace::capi {

// The receiving side of a load in Arrow's format. Thread-safe.
class ArrowLoad {
 public:
  struct Source {
    std::function<absl::StatusOr<std::vector<Chunk>>()> next;  // No chunks at the end.
    std::function<void(const absl::Status&)> on_malformed;
  };

  // Null for another format.
  static absl::StatusOr<std::shared_ptr<const ArrowLoad>> Make(const LoadSpec& spec);
  virtual ~ArrowLoad() = default;

  virtual const ArrowSchema* schema() const = 0;
  virtual absl::Status Export(Source source, ArrowArrayStream& stream) const = 0;
};

}  // namespace headrace::capi
