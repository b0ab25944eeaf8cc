#include "wire/payload.h"

#include <lz4.h>
#include <zstd.h>

#include <string>
#include <utility>

#include <absl/strings/str_cat.h>

namespace headrace::wire {
namespace {

using ingest::Aligned;
using ingest::kChunkAlignment;
using ingest::kChunkOverhead;

constexpr char kPadding[kChunkAlignment] = {};
constexpr size_t kSmallestWorthCompressing = 256;
constexpr int kZstdLevel = 1;

// Returns the compressed size, or zero if it does not fit.
size_t Compress(pb::Data::Codec codec, std::string_view in, std::span<char> out) {
  if (codec == pb::Data::LZ4) {
    return LZ4_compress_default(in.data(), out.data(), static_cast<int>(in.size()),
                                static_cast<int>(out.size()));
  }
  const size_t size = ZSTD_compress(out.data(), out.size(), in.data(), in.size(), kZstdLevel);
  return ZSTD_isError(size) != 0 ? 0 : size;
}

}  // namespace

void Payload::Add(Chunk chunk) {
  const size_t bytes = chunk.size();
  if (ranges.empty()) ranges.reserve(chunk.ranges.size() + 1);
  for (std::string_view range : chunk.ranges) {
    if (!range.empty()) ranges.push_back(range);
  }
  if (Aligned(bytes) != bytes) ranges.emplace_back(kPadding, Aligned(bytes) - bytes);
  owners.push_back(std::move(chunk.owner));
  size += Aligned(bytes);
}

PackedChunk Pack(Chunk chunk, pb::Data::Codec codec, size_t max_charge) {
  PackedChunk packed;
  const size_t bytes = chunk.size();
  packed.header.set_rows(chunk.rows);
  packed.header.set_bytes(static_cast<uint32_t>(bytes));
  packed.chunk = std::move(chunk);
  const size_t charge = ChargeOf(packed.header);
  if (codec == pb::Data::NONE || bytes < kSmallestWorthCompressing ||
      charge + kChunkAlignment >= max_charge) {
    return packed;
  }
  std::string joined;
  std::string_view in = packed.chunk.ranges[0];
  if (packed.chunk.ranges.size() > 1) {
    joined.reserve(bytes);
    for (std::string_view range : packed.chunk.ranges) joined += range;
    in = joined;
  }
  const size_t room = std::min(bytes - bytes / 16, max_charge - charge - kChunkAlignment);
  const auto out = std::make_unique_for_overwrite<char[]>(room);
  if (const size_t size = Compress(codec, in, {out.get(), room})) {
    packed.header.set_codec(codec);
    packed.header.set_compressed_bytes(static_cast<uint32_t>(size));
    packed.chunk = Chunk::FromString(packed.header.rows(), std::string(out.get(), size));
  }
  return packed;
}

size_t ChargeOf(const pb::Data::Chunk& chunk) {
  return Aligned(chunk.bytes()) + Aligned(chunk.compressed_bytes()) + kChunkOverhead;
}

size_t ChargeOf(const pb::Data& data) {
  size_t charge = 0;
  for (const auto& chunk : data.chunks()) charge += ChargeOf(chunk);
  return charge;
}

size_t PayloadBytesOf(const pb::Data& data) {
  size_t bytes = 0;
  for (const auto& chunk : data.chunks()) {
    bytes += Aligned(chunk.codec() == pb::Data::NONE ? chunk.bytes() : chunk.compressed_bytes());
  }
  return bytes;
}

absl::Status Inflate(pb::Data::Codec codec, std::string_view compressed, std::span<char> out) {
  bool exact = false;
  if (codec == pb::Data::LZ4) {
    exact =
        std::cmp_equal(LZ4_decompress_safe(compressed.data(), out.data(), static_cast<int>(compressed.size()),
                                           static_cast<int>(out.size())),
                       out.size());
  } else if (codec == pb::Data::ZSTD) {
    exact = ZSTD_decompress(out.data(), out.size(), compressed.data(), compressed.size()) == out.size();
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat("a chunk uses the unknown compression ", static_cast<int>(codec)));
  }
  if (exact) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a compressed chunk does not inflate to the ", out.size(), " bytes that it declares"));
}

}  // namespace headrace::wire
