#include "pages/snappy.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pages/bytes.h"

namespace headrace::pages {
namespace {

// After its size, a stream is a series of elements. Each starts with a tag, whose low two bits give its kind:
// 0 for a literal, whose bytes follow, and otherwise a copy of earlier output, whose distance follows in 1, 2
// or 4 bytes.
struct CopyTag {
  uint32_t distance_mask = 0;  // Of the four bytes after the tag.
  uint16_t distance_high = 0;  // The bits of the distance that are in the tag.
  uint16_t length = 0;
};

constexpr std::array<CopyTag, 256> kCopyTags = [] {
  std::array<CopyTag, 256> tags;
  for (unsigned tag = 0; tag < tags.size(); ++tag) {
    const auto upper_bits = static_cast<uint16_t>(tag >> 2);
    if (tag % 4 == 1) {
      tags[tag] = {0xff, static_cast<uint16_t>(tag >> 5 << 8), static_cast<uint16_t>(4 + upper_bits % 8)};
    } else {
      tags[tag] = {tag % 4 == 2 ? 0xffff : 0xffffffff, 0, static_cast<uint16_t>(1 + upper_bits)};
    }
  }
  return tags;
}();

constexpr size_t kLongestShortLiteral = 60;  // Above this, the length follows the tag.
// Most elements are no longer, and a copy of a constant size needs no call.
constexpr size_t kShortBytes = 16;
constexpr char kMalformed[] = "a page's Snappy compression is malformed";

// Loads all before it stores, so the two may overlap.
template <size_t kBytes>
void MoveBytes(const char* from, char* to) {
  const auto bytes = LoadRaw<std::array<char, kBytes>>(from);
  std::memcpy(to, bytes.data(), kBytes);
}

// A copy that may be longer than its distance, and then repeats its own output.
void CopyPattern(size_t distance, size_t length, char* out) {
  const char* from = out - distance;
  char* const end = out + length;
  for (; out - from < 8 && out < end; out += out - from) MoveBytes<8>(from, out);  // Doubles the pattern.
  for (; out < end; from += 8, out += 8) MoveBytes<8>(from, out);
}

}  // namespace

void DecompressSnappy(std::string_view compressed, std::span<char> out_bytes) {
  Require(TakeVarint(compressed) == out_bytes.size(), kMalformed);
  const char* in = compressed.data();
  const char* const in_end = in + compressed.size();
  char* const out_begin = out_bytes.data();
  char* const out_end = out_begin + out_bytes.size();
  char* out = out_begin;
  // An element of up to 64 bytes may pass either end, into the slack. That ends the loop, and fails the last
  // check.
  while (in < in_end && out < out_end) {
    const size_t tag = static_cast<uint8_t>(*in++);
    if (const size_t kind = tag % 4; kind != 0) {
      const CopyTag copy = kCopyTags[tag];
      const size_t distance = (LoadRaw<uint32_t>(in) & copy.distance_mask) + size_t{copy.distance_high};
      Require(distance - 1 < static_cast<size_t>(out - out_begin), kMalformed);
      in += kind;
      if (copy.length <= kShortBytes && copy.length <= distance && kind != 3) [[likely]] {
        MoveBytes<kShortBytes>(out - distance, out);
      } else {
        CopyPattern(distance, copy.length, out);
        if (kind == 3) ++in;
      }
      out += copy.length;
      continue;
    }
    size_t length = tag / 4 + 1;
    if (length <= kShortBytes) [[likely]] {
      MoveBytes<kShortBytes>(in, out);
    } else {
      if (length > kLongestShortLiteral) {
        const size_t length_bytes = length - kLongestShortLiteral;
        length = 1 + (LoadRaw<uint32_t>(in) & ((uint64_t{1} << 8 * length_bytes) - 1));
        in += length_bytes;
      }
      Require(std::cmp_less_equal(length, std::min(in_end - in, out_end - out)), kMalformed);
      std::memcpy(out, in, length);
    }
    in += length;
    out += length;
  }
  Require(in == in_end && out == out_end, kMalformed);
}

}  // namespace headrace::pages
