#include "lake/parquet/delta.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace headrace::lake {
namespace {

constexpr size_t kMiniblockValues = 32;
constexpr size_t kMiniblocks = 4;
constexpr size_t kDeltaBlockValues = kMiniblocks * kMiniblockValues;

// Packs one miniblock at `width` bits for each value. Each store depends on the one before, so this joins
// `kGroup` values, which must fit in 56 bits, and stores them together.
template <size_t kGroup>
void PackNarrow(const uint64_t* values, int width, char* next) {
  uint64_t pending = 0;
  int bits = 0;
  for (size_t i = 0; i < kMiniblockValues; i += kGroup) {
    uint64_t group = 0;
#pragma GCC unroll 4
    for (size_t k = 0; k < kGroup; ++k) group |= values[i + k] << k * width;
    pending |= group << bits;
    SaveRaw(pending, next);  // May write past the end, which Bytes::kSlack allows.
    bits += static_cast<int>(kGroup) * width;
    next += bits >> 3;
    pending >>= bits & ~7;
    bits &= 7;
  }
}

// The same for a width of over 56 bits.
void PackWide(const uint64_t* values, int width, char* next) {
  uint64_t pending = 0;
  int bits = 0;
  for (size_t i = 0; i < kMiniblockValues; ++i) {
    pending |= values[i] << bits;
    SaveRaw(pending, next);
    if (bits + width >= 64) {
      pending = values[i] >> 1 >> (63 - bits);
      next += 8;
    }
    bits = (bits + width) & 63;
  }
  SaveRaw(pending, next);
}

// Returns the width in bits.
int AppendMiniblock(const uint64_t* values, Bytes& out) {
  uint64_t all = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < kMiniblockValues; ++i) all |= values[i];
  const int width = std::bit_width(all);
  char* next = out.Extend(kMiniblockValues * width / 8);
  if (width > 56) {
    PackWide(values, width, next);
  } else if (width > 28) {
    PackNarrow<1>(values, width, next);
  } else if (width > 14) {
    PackNarrow<2>(values, width, next);
  } else if (width > 0) {
    PackNarrow<4>(values, width, next);
  }
  return width;
}

}  // namespace

void AppendZigzag(int64_t value, Bytes& out) {
  AppendVarint(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63), out);
}

void AppendDeltas(std::string_view plain, Bytes& out) {
  const size_t count = plain.size() / 8;
  const auto value = [&](size_t i) { return LoadRaw<uint64_t>(plain.data() + 8 * i); };
  for (const size_t number : {kDeltaBlockValues, kMiniblocks, count}) AppendVarint(number, out);
  AppendZigzag(static_cast<int64_t>(value(0)), out);
  for (size_t first = 1; first < count; first += kDeltaBlockValues) {
    const size_t size = std::min(kDeltaBlockValues, count - first);
    uint64_t deltas[kDeltaBlockValues];  // They may wrap around.
    int64_t least = std::numeric_limits<int64_t>::max();
#pragma GCC unroll 4
    for (size_t i = 0; i < size; ++i) {
      deltas[i] = value(first + i) - value(first + i - 1);
      least = std::min(least, static_cast<int64_t>(deltas[i]));
    }
    // The padding becomes zero. A loop of a fixed length is vectorized.
    std::fill(deltas + size, std::end(deltas), least);
    for (uint64_t& delta : deltas) delta -= static_cast<uint64_t>(least);
    AppendZigzag(least, out);
    const size_t widths = out.size();
    SaveRaw<uint32_t>(0, out.Extend(kMiniblocks));
    for (size_t i = 0; i * kMiniblockValues < size; ++i) {
      const int width = AppendMiniblock(deltas + i * kMiniblockValues, out);
      out.data()[widths + i] = static_cast<char>(width);
    }
  }
}

void AppendLengthsAndBytes(const Bytes& plain, size_t count, Bytes& out) {
  Bytes lengths;
  char* const wide = lengths.Extend(8 * count);
  const char* in = plain.view().data();
  for (size_t i = 0; i < count; ++i, in += 4 + LoadRaw<uint32_t>(in))
    SaveRaw<uint64_t>(LoadRaw<uint32_t>(in), wide + 8 * i);
  // Readers decode the lengths as 32-bit integers. Encoding them as 64-bit ones gives the same bytes, because
  // their differences fit in 32 bits too.
  AppendDeltas(lengths.view(), out);

  in = plain.view().data();
  char* next = out.Extend(plain.size() - 4 * count);
  for (size_t i = 0; i < count; ++i) {
    const auto length = LoadRaw<uint32_t>(in);
    if (length <= Bytes::kSlack) {
      std::memcpy(next, in + 4, Bytes::kSlack);  // A copy of a constant size needs no call.
    } else {
      std::memcpy(next, in + 4, length);
    }
    in += 4 + length;
    next += length;
  }
}

}  // namespace headrace::lake
