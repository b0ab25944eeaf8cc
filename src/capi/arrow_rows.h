// The rows that a host sends. None of this needs Arrow's library.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "headrace/client.h"

struct ArrowArrayStream;

namespace headrace::capi {

// Of one table. Unset if its rows are opaque bytes.
using TableEncoder = std::optional<ArrowEncoder>;

// Rows of a host, which go back to it when this and its chunks are gone.
class TakenRows : public std::enable_shared_from_this<TakenRows> {
 public:
  virtual ~TakenRows() = default;
  virtual absl::StatusOr<std::vector<Chunk>> Encode(const TableEncoder& encoder, size_t max_bytes) = 0;
  // After a blocked call, which has kept no chunk: leaves the rows as if they had never been taken.
  virtual void GiveBack() = 0;

  size_t table = 0;  // As in headrace_chunk.
};

std::shared_ptr<TakenRows> TakeArrowArray(ArrowArray& array);

// Sets the format and schema of `spec`.
absl::StatusOr<ArrowEncoder> SetArrowSchema(LoadSpec& spec, const ArrowSchema& schema);

// Releases `source` even if `spec` is an error, in which case `client` may be null.
absl::StatusOr<Receipt> LoadArrowStream(Client* client, absl::StatusOr<LoadSpec> spec,
                                        ArrowArrayStream& source);

}  // namespace headrace::capi
