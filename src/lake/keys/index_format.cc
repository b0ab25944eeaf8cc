#include "lake/keys/index_format.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/bytes.h"

namespace headrace::lake {
namespace {

constexpr size_t kIndexBlockBytes = 2048;
constexpr size_t kBlocksPerSegment = 64;
constexpr size_t kKeysPerFilterWord = 5;
constexpr size_t kExtentBytes = 12;
constexpr std::string_view kIndexMagic = "HRK1";
constexpr int64_t kIndexTrailerBytes = kExtentBytes + kIndexMagic.size();

template <typename T>
void AppendRaw(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// The filters store this hash, so it must not change between releases.
uint64_t HashOfBytes(std::string_view bytes) {
  return XXH3_64bits(bytes.empty() ? "" : &bytes[0], bytes.size());
}

size_t FilterWordOf(uint64_t hash, uint64_t words) { return (hash >> 32) * words >> 32; }

uint64_t FilterBitsOf(uint64_t hash) {
  uint64_t bits = 0;
  for (int shift = 0; shift < 30; shift += 6) bits |= uint64_t{1} << (hash >> shift & 63);
  return bits;
}

Extent ExtentAtEnd(std::string_view entry) {
  const char* start = &entry[entry.size() - kExtentBytes];
  return {LoadRaw<int64_t>(start), LoadRaw<uint32_t>(start + 8)};
}

// Compares an entry's key with `key`. No key is a prefix of another, so the bytes that follow the entry's key
// never decide.
[[gnu::always_inline]] inline int CompareEntry(std::string_view entry, std::string_view key) {
  const size_t size = std::min(entry.size(), key.size());
  if (size < 8) return std::memcmp(&entry[0], &key[0], size);
  const uint64_t left = __builtin_bswap64(LoadRaw<uint64_t>(&entry[0]));
  const uint64_t right = __builtin_bswap64(LoadRaw<uint64_t>(&key[0]));
  if (left != right) return static_cast<int>(left > right) - static_cast<int>(left < right);
  return std::memcmp(&entry[0] + 8, &key[0] + 8, size - 8);
}

// The entries of one piece. They are stored as their count, their stride, and their bytes. The stride is the
// size of each entry, or zero if the sizes differ. In that case count + 1 offsets come before the bytes.
class StoredEntries {
 public:
  explicit StoredEntries(const char* start)
      : count_(LoadRaw<uint32_t>(start)),
        stride_(LoadRaw<uint32_t>(start + 4)),
        starts_(start + 8),
        bytes_(starts_ + (stride_ == 0 ? 4 * (count_ + 1) : 0)) {}

  size_t size() const { return count_; }

  std::string_view operator[](size_t i) const {
    if (stride_ != 0) return {bytes_ + i * stride_, stride_};
    const auto start = LoadRaw<uint32_t>(starts_ + 4 * i);
    return {bytes_ + start, LoadRaw<uint32_t>(starts_ + 4 * i + 4) - start};
  }

  // How many of the first `count` have a key that is not above `key`.
  size_t CountUpTo(std::string_view key, size_t count) const {
    if (count == 0) return 0;
    size_t low = 0;
    for (; count > 1; count -= count / 2)
      low += count / 2 * static_cast<size_t>(CompareEntry((*this)[low + count / 2], key) <= 0);
    return low + static_cast<size_t>(CompareEntry((*this)[low], key) <= 0);
  }

 private:
  size_t count_;
  size_t stride_;
  const char* starts_;
  const char* bytes_;
};

using Found = absl::FunctionRef<void(const Probe&, std::string_view, uint32_t)>;

// The probes lie within the segment's range of keys.
absl::Status SearchSegment(IndexSource& source, Extent head_extent, std::span<const Probe> probes,
                           Found found) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view head, source.Read(IndexSource::Piece::kHead, head_extent));
  const auto words = LoadRaw<uint64_t>(&head[0]);
  const char* filter = &head[8];
  const StoredEntries blocks(filter + 8 * words);
  const int64_t start = ExtentAtEnd(blocks[0]).offset;
  size_t block_number = 0;  // From 1.
  std::string_view block;
  // Test all the probes against the filter first, without a branch, so that the reads from memory overlap.
  std::vector<const Probe*> passed(probes.size());
  size_t count = 0;
  for (const Probe& probe : probes) {
    passed[count] = &probe;
    count +=
        (~LoadRaw<uint64_t>(filter + 8 * FilterWordOf(probe.hash, words)) & probe.filter_bits) == 0 ? 1 : 0;
  }
  source.ExpectBlocks({start, head_extent.offset - start}, count);
  for (const Probe* next : std::span(passed).first(count)) {
    const Probe& probe = *next;
    size_t wanted = std::max<size_t>(block_number, 1);
    while (wanted < blocks.size() && CompareEntry(blocks[wanted], probe.key) <= 0) ++wanted;
    if (std::exchange(block_number, wanted) != wanted) {
      HEADRACE_ASSIGN_OR_RETURN(block,
                                source.Read(IndexSource::Piece::kBlock, ExtentAtEnd(blocks[wanted - 1])));
      // Prefetch the block, or each step of the binary search would wait for memory in turn.
      for (size_t at = 0; at < std::min(block.size(), kIndexBlockBytes); at += 64)
        __builtin_prefetch(&block[at]);
    }
    const StoredEntries entries(&block[0]);
    const std::string_view entry = entries[entries.CountUpTo(probe.key, entries.size()) - 1];
    if (CompareEntry(entry, probe.key) != 0) continue;
    found(probe, entry.substr(probe.key.size(), entry.size() - probe.key.size() - 4),
          LoadRaw<uint32_t>(&entry[entry.size() - 4]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status IndexWriter::Add(std::string_view key, std::string_view sequence, uint32_t position) {
  if (block_.bytes.size() >= kIndexBlockBytes && block_.ends.size() >= 8) {
    EndPiece(pending_.size(), block_, head_);
    if (head_.ends.size() == kBlocksPerSegment) HEADRACE_RETURN_IF_ERROR(EndSegment());
  }
  if (hashes_.empty()) top_.bytes += key;
  if (block_.ends.empty()) head_.bytes += key;
  hashes_.push_back(HashOfBytes(key));
  last_key_size_ = key.size();
  block_.bytes += key;
  block_.bytes += sequence;
  AppendRaw(position, block_.bytes);
  block_.EndEntry();
  return absl::OkStatus();
}

absl::StatusOr<int64_t> IndexWriter::Finish() {
  if (!block_.ends.empty()) {
    const size_t last = block_.ends.size() > 1 ? block_.ends[block_.ends.size() - 2] : 0;
    const std::string last_key = block_.bytes.substr(last, last_key_size_);
    EndPiece(pending_.size(), block_, head_);
    HEADRACE_RETURN_IF_ERROR(EndSegment());
    top_.bytes += last_key;
    top_.EndEntry();
  }
  Entries trailer;
  EndPiece(0, top_, trailer);
  pending_.append(trailer.bytes).append(kIndexMagic);
  HEADRACE_RETURN_IF_ERROR(output_(pending_));
  return written_ + std::ssize(pending_);
}

void IndexWriter::EndPiece(size_t start, Entries& entries, Entries& above) {
  const auto count = static_cast<uint32_t>(entries.ends.size());
  uint32_t stride = count == 0 ? 1 : entries.ends[0];
  for (uint32_t i = 1; i < count && stride != 0; ++i) {
    if (entries.ends[i] - entries.ends[i - 1] != stride) stride = 0;
  }
  AppendRaw(count, pending_);
  AppendRaw(stride, pending_);
  if (stride == 0) {
    AppendRaw(uint32_t{0}, pending_);
    for (const uint32_t end : entries.ends) AppendRaw(end, pending_);
  }
  pending_ += entries.bytes;
  AppendRaw(HashOfBytes(std::string_view(pending_).substr(start)), pending_);
  entries.bytes.clear();
  entries.ends.clear();
  AppendRaw(written_ + static_cast<int64_t>(start), above.bytes);
  AppendRaw(static_cast<uint32_t>(pending_.size() - start), above.bytes);
  above.EndEntry();
}

absl::Status IndexWriter::EndSegment() {
  const size_t start = pending_.size();
  std::vector<uint64_t> filter(hashes_.size() / kKeysPerFilterWord + 1);
  for (const uint64_t hash : hashes_) filter[FilterWordOf(hash, filter.size())] |= FilterBitsOf(hash);
  hashes_.clear();
  AppendRaw(uint64_t{filter.size()}, pending_);
  pending_.append(reinterpret_cast<const char*>(filter.data()), 8 * filter.size());
  EndPiece(start, head_, top_);
  HEADRACE_RETURN_IF_ERROR(output_(pending_));
  written_ += std::ssize(pending_);
  pending_.clear();
  return absl::OkStatus();
}

Probe::Probe(std::string_view encoded_key, uint32_t number)
    : key(encoded_key), hash(HashOfBytes(encoded_key)), filter_bits(FilterBitsOf(hash)), id(number) {}

bool HasRightChecksum(IndexSource::Piece piece, std::string_view bytes) {
  return piece == IndexSource::Piece::kTrailer ||
         (bytes.size() > 8 &&
          LoadRaw<uint64_t>(&bytes[bytes.size() - 8]) == HashOfBytes(bytes.substr(0, bytes.size() - 8)));
}

absl::Status SearchIndex(IndexSource& source, std::span<const Probe> probes, Found found) {
  const int64_t end = source.size() - kIndexTrailerBytes;
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view trailer,
                            source.Read(IndexSource::Piece::kTrailer, {end, kIndexTrailerBytes}));
  const Extent top_extent = ExtentAtEnd(trailer.substr(0, kExtentBytes));
  if (const std::string_view magic = trailer.substr(kExtentBytes); magic > kIndexMagic && magic <= "HRK9") {
    return absl::FailedPreconditionError(
        absl::StrCat("it is an index of format version ", magic.substr(3), "; use a newer Headrace"));
  }
  if (!trailer.ends_with(kIndexMagic) || top_extent.offset < 0 ||
      top_extent.offset != end - top_extent.size) {
    return absl::DataLossError("it does not end as an index of keys does");
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view top_bytes,
                            source.Read(IndexSource::Piece::kTop, top_extent));
  const StoredEntries top(&top_bytes[0]);
  if (top.size() == 0) return absl::OkStatus();
  const size_t segments = top.size() - 1;
  while (!probes.empty() && CompareEntry(top[segments], probes[0].key) >= 0) {
    // Take the probes that lie below the next segment. The last segment also takes a probe equal to the last
    // key.
    const size_t next = top.CountUpTo(probes[0].key, segments);
    const auto is_before_next = [&](const Probe& probe) {
      const int order = CompareEntry(top[next], probe.key);
      return order > 0 || (order == 0 && next == segments);
    };
    const size_t count = std::ranges::partition_point(probes, is_before_next) - probes.begin();
    if (next > 0) {
      HEADRACE_RETURN_IF_ERROR(SearchSegment(source, ExtentAtEnd(top[next - 1]), probes.first(count), found));
    }
    probes = probes.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
