// The index of one data file: for each key, its sequence value and its position in the file.
//
// Entries are sorted by key and cut into *blocks* of about 2 KiB. Up to 64 blocks make a *segment*, which
// ends with its *head*: a Bloom filter of its keys, and the first key and the extent of each block. The *top*
// has the first key and the extent of each head, and then the last key of all. So a search reads only the
// heads whose key ranges it meets, and only the blocks that their filters let through. Each of these pieces
// ends with its checksum. The index ends with the extent of the top, and a magic number that is also its
// version.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace headrace::lake {

struct Extent {
  int64_t offset = 0;
  int64_t size = 0;
};

// Takes entries by rising key. Keys and sequence values are as Keys encodes them.
class IndexWriter {
 public:
  explicit IndexWriter(std::function<absl::Status(std::string_view)> output) : output_(std::move(output)) {}

  absl::Status Add(std::string_view key, std::string_view sequence, uint32_t position);
  // Returns the size of the index.
  absl::StatusOr<int64_t> Finish();

 private:
  struct Entries {
    void EndEntry() { ends.push_back(static_cast<uint32_t>(bytes.size())); }
    std::string bytes;
    std::vector<uint32_t> ends;
  };

  // Finishes the piece that begins at `start` of `pending_`: appends `entries` and a checksum, and empties
  // `entries`. Then completes the last entry of `above` with the piece's extent.
  void EndPiece(size_t start, Entries& entries, Entries& above);
  absl::Status EndSegment();

  const std::function<absl::Status(std::string_view)> output_;
  int64_t written_ = 0;
  std::string pending_;
  Entries block_;
  Entries head_;
  Entries top_;
  std::vector<uint64_t> hashes_;  // Of the segment's keys.
  size_t last_key_size_ = 0;
};

struct Probe {
  Probe(std::string_view encoded_key, uint32_t number);

  std::string_view key;
  uint64_t hash = 0;
  uint64_t filter_bits = 0;
  uint32_t id = 0;  // For the caller's own use.
};

// Where the bytes of an index come from.
class IndexSource {
 public:
  enum class Piece { kTrailer, kTop, kHead, kBlock };

  virtual ~IndexSource() = default;
  virtual int64_t size() const = 0;
  // Valid until the next call for the same kind of piece.
  virtual absl::StatusOr<std::string_view> Read(Piece piece, Extent extent) = 0;
  // Tells that the next blocks to be read, `most_blocks` at most, lie in `segment`.
  virtual void ExpectBlocks(Extent /*segment*/, size_t /*most_blocks*/) {}
};

// Checks a piece from a source that may be damaged. Always true for a trailer, which SearchIndex checks
// itself.
bool HasRightChecksum(IndexSource::Piece piece, std::string_view bytes);

// `probes` must be sorted by key. For each that the index has, calls `found` with its sequence value and
// position.
absl::Status SearchIndex(IndexSource& source, std::span<const Probe> probes,
                         absl::FunctionRef<void(const Probe&, std::string_view, uint32_t)> found);

}  // namespace headrace::lake
