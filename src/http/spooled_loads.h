// The loads of a transaction over several tables, until it is prepared or committed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/feed.h"
#include "http/spool.h"

namespace headrace::http {

// A stream names all its tables when it opens, but a client names them one load at a time. So the chunks wait
// in a temporary file. For one fiber at a time.
class SpooledLoads final : public ChunkTarget {
 public:
  explicit SpooledLoads(Service& service) : service_(service) {}

  // Chooses the table of the next body, and returns it as it was when the transaction first named it. `spec`
  // is from SpecFor.
  absl::StatusOr<TableInfoPtr> Choose(TableInfoPtr table, LoadSpec spec);
  Step Open(Fiber& fiber, const std::string& schema, const LoadOptions& options,
            absl::Time deadline) override;
  size_t max_chunk_bytes() const override { return SIZE_MAX; }
  Step Append(Fiber& fiber, std::vector<Chunk> chunks, absl::Time deadline) override;

  // Opens `feed` on all the tables, and appends every chunk.
  Step SendTo(std::optional<Feed>& feed, Fiber& fiber, absl::Time deadline);

 private:
  struct Table {
    TableInfoPtr info;
    LoadSpec spec;
    Reservation memory;
  };

  // Reads the next chunk, and cuts it to size.
  absl::StatusOr<std::vector<Chunk>> ReadBack(io::Input& input, size_t max_bytes) const;

  Service& service_;
  std::vector<Table> tables_;
  size_t chosen_ = 0;
  std::optional<Spool> spool_;
  size_t chunks_ = 0;
};

}  // namespace headrace::http
