// How the chunks of a transaction's tables travel as those of one load.
//
// Everything between the producer and the sink sees one load with one run of chunks, so a transaction needs
// no ordering, credit or retries of its own. Each of its chunks is *joined*: a run of sections, one for each
// chunk that the host gave. docs/protocol.md has their layout.
#pragma once

#include <cstddef>
#include <vector>

#include <absl/status/statusor.h>

#include "headrace/chunk.h"

namespace headrace {

// The most that joining adds to the size of a chunk.
inline constexpr size_t kJoinedChunkOverhead = 32;

absl::Status NoSuchTable(size_t table, size_t tables);

// A host's chunk as it travels in a load of that many tables. Refuses one for a table that the load lacks.
absl::StatusOr<Chunk> ChunkToSend(Chunk chunk, size_t tables);

// The sections of a chunk that has arrived, each with its `table`. They share its bytes and its alignment.
absl::StatusOr<std::vector<Chunk>> SplitJoinedChunk(const Chunk& joined, size_t tables);

}  // namespace headrace
