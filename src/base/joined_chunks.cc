#include "base/joined_chunks.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <string>

#include <absl/strings/str_cat.h>

#include "headrace/load.h"

namespace headrace {
namespace {

constexpr uint32_t kJoined = std::numeric_limits<uint32_t>::max();  // The `table` of a joined chunk.
constexpr size_t kSectionAlignment = 16;
constexpr char kZeros[kSectionAlignment] = {};

struct SectionHeader {
  uint32_t table = 0;
  uint32_t bytes = 0;
  uint64_t rows = 0;
};
static_assert(sizeof(SectionHeader) == kSectionAlignment && std::endian::native == std::endian::little);

size_t PaddingAfter(size_t bytes) { return -bytes % kSectionAlignment; }

Chunk JoinAll(std::vector<Chunk> chunks) {
  struct Owner {
    std::vector<Chunk> chunks;
    std::vector<SectionHeader> headers;
  };
  const auto owner = std::make_shared<Owner>(Owner{std::move(chunks), {}});
  owner->headers.reserve(owner->chunks.size());  // So that they stay where the ranges point.
  Chunk joined = {.owner = owner, .table = kJoined};
  for (Chunk& chunk : owner->chunks) {
    if (chunk.rows == 0) continue;
    const size_t bytes = chunk.size();
    if (chunk.table != kJoined) {
      // A size that overflows here is far beyond what a load takes, and is refused before it is sent.
      owner->headers.push_back({chunk.table, static_cast<uint32_t>(bytes), chunk.rows});
      joined.ranges.emplace_back(reinterpret_cast<const char*>(&owner->headers.back()),
                                 sizeof(SectionHeader));
    }
    // A server copies a chunk without an owner before its call returns. The joined one has an owner.
    if (chunk.owner == nullptr) {
      std::string copy;
      for (const std::string_view range : chunk.ranges) copy += range;
      chunk = Chunk::FromString(chunk.rows, std::move(copy));
    }
    joined.rows += chunk.rows;
    joined.ranges.insert(joined.ranges.end(), chunk.ranges.begin(), chunk.ranges.end());
    if (PaddingAfter(bytes) > 0) joined.ranges.emplace_back(kZeros, PaddingAfter(bytes));
  }
  return joined;
}

// Reads a chunk's bytes from the front, across its ranges.
class RangeReader {
 public:
  explicit RangeReader(const Chunk& chunk) : next_(chunk.ranges.begin()), left_(chunk.size()) {}

  size_t left() const { return left_; }

  // `bytes` is at most left().
  std::vector<std::string_view> Take(size_t bytes) {
    std::vector<std::string_view> taken;
    left_ -= bytes;
    while (bytes > 0) {
      while (current_.empty()) current_ = *next_++;
      const size_t size = taken.emplace_back(current_.substr(0, bytes)).size();
      current_.remove_prefix(size);
      bytes -= size;
    }
    return taken;
  }

 private:
  std::vector<std::string_view>::const_iterator next_;
  std::string_view current_;
  size_t left_;
};

}  // namespace

absl::Status NoSuchTable(size_t table, size_t tables) {
  return RefusedError(
      absl::StrCat("a chunk is for table ", table, ", but those of its load are numbered 0 to ", tables - 1));
}

Chunk Chunk::Join(std::vector<Chunk> chunks) {
  return chunks.size() == 1 ? std::move(chunks[0]) : JoinAll(std::move(chunks));
}

absl::StatusOr<Chunk> ChunkToSend(Chunk chunk, size_t tables) {
  if (chunk.rows == 0) return chunk;
  if (chunk.table == kJoined) {
    if (tables == 1) return RefusedError("joined chunks are for a load with more_tables");
    return chunk;
  }
  if (chunk.table >= tables) return NoSuchTable(chunk.table, tables);
  return tables == 1 ? std::move(chunk) : JoinAll({std::move(chunk)});
}

absl::StatusOr<std::vector<Chunk>> SplitJoinedChunk(const Chunk& joined, size_t tables) {
  const auto malformed = [] { return RefusedError("a chunk of the transaction has malformed sections"); };
  std::vector<Chunk> sections;
  uint64_t rows_left = joined.rows;
  for (RangeReader reader(joined); reader.left() > 0;) {
    SectionHeader header;
    if (reader.left() < sizeof header) return malformed();
    char* end = reinterpret_cast<char*>(&header);
    for (const std::string_view range : reader.Take(sizeof header)) end = std::ranges::copy(range, end).out;

    if (header.table >= tables) return NoSuchTable(header.table, tables);
    const size_t padding = PaddingAfter(header.bytes);
    if (header.rows == 0 || header.rows > rows_left || header.bytes + padding > reader.left())
      return malformed();
    rows_left -= header.rows;
    Chunk& section =
        sections.emplace_back(Chunk{header.rows, reader.Take(header.bytes), joined.owner, header.table});
    if (section.ranges.empty()) section.ranges.emplace_back();
    reader.Take(padding);
  }
  if (rows_left > 0) return malformed();
  return sections;
}

}  // namespace headrace
