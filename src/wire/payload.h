// How chunks lie in the payload of a Data message, and what they are charged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "headrace.pb.h"
#include "headrace/chunk.h"
#include "ingest/limits.h"

namespace headrace::wire {

inline constexpr int kMaxChunksPerMessage = 4096;
inline constexpr int kMaxSkipsPerMessage = 4096;
inline constexpr uint64_t kMaxSmallLoadsInFlight = 4096;

// Bytes to send, where the producers left them.
struct Payload {
  // Adds the chunk, and pads it.
  void Add(Chunk chunk);

  std::vector<std::string_view> ranges;
  std::vector<std::shared_ptr<const void>> owners;
  size_t size = 0;
};

// A chunk as it will travel.
struct PackedChunk {
  pb::Data::Chunk header;
  Chunk chunk;
};

// Compresses the chunk, unless that does not pay or would bring its charge above `max_charge`.
PackedChunk Pack(Chunk chunk, pb::Data::Codec codec, size_t max_charge);

// The memory that a chunk takes on the server: a compressed one is there twice while it is inflated.
size_t ChargeOf(const pb::Data::Chunk& chunk);
size_t ChargeOf(const pb::Data& data);

// The length of the payload that `data` describes.
size_t PayloadBytesOf(const pb::Data& data);

// Fills `out`, which has the chunk's declared size, and fails if the bytes inflate to any other.
absl::Status Inflate(pb::Data::Codec codec, std::string_view compressed, std::span<char> out);

}  // namespace headrace::wire
