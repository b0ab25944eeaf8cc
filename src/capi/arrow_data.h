// All that the C API does with Arrow. A build without Arrow has no_arrow.cc in place of arrow_data.cc.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "headrace.h"
#include "headrace/client.h"
#include "headrace/sink.h"

namespace arrow {
class Schema;
}  // namespace arrow

namespace headrace::capi {

using ArrowSchemaPtr = std::shared_ptr<arrow::Schema>;

// Rows of a host, which go back to it when this and its chunks are gone.
class TakenRows : public std::enable_shared_from_this<TakenRows> {
 public:
  virtual ~TakenRows() = default;
  virtual absl::StatusOr<std::vector<Chunk>> Encode(const ArrowSchemaPtr& schema, size_t max_bytes) = 0;
  // After a blocked call, which has kept no chunk: leaves the rows as if they had never been taken.
  virtual void GiveBack() = 0;

  size_t table = 0;  // As in headrace_chunk.
};

std::shared_ptr<TakenRows> TakeArrowArray(ArrowArray& array);

// Sets the format and schema of `spec`.
absl::StatusOr<ArrowSchemaPtr> SetArrowSchema(LoadSpec& spec, const ArrowSchema& schema);

// Releases `source` even if `spec` is an error, in which case `client` may be null.
absl::StatusOr<Receipt> LoadArrowStream(Client* client, absl::StatusOr<LoadSpec> spec,
                                        ArrowArrayStream& source);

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
