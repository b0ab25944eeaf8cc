#include "pages/integers.h"

#include <algorithm>
#include <limits>

#include "pages/bytes.h"

namespace headrace::pages {
namespace {

// So many bits can be had with one load, wherever they start in a byte.
constexpr unsigned kWordBits = 56;
constexpr uint64_t kMaxPageValues = std::numeric_limits<int32_t>::max();

constexpr uint64_t LowBits(unsigned count) { return (uint64_t{1} << count) - 1; }

// At least kWordBits of them.
uint64_t BitsAt(const char* packed, uint64_t bit) { return LoadRaw<uint64_t>(packed + bit / 8) >> bit % 8; }

}  // namespace

RunDecoder::RunDecoder(std::string_view bytes, unsigned width) : rest_(bytes), width_(width) {
  Require(width <= 32, "a page's indexes are too wide");
}

RunDecoder RunDecoder::OfPackedBits(std::string_view bytes) {
  RunDecoder decoder({}, 1);
  decoder.packed_ = bytes.data();
  decoder.left_ = 8 * bytes.size();
  return decoder;
}

uint64_t RunDecoder::TakeFromRun(uint64_t wanted) {
  while (left_ == 0) {
    const uint64_t head = TakeVarint(rest_);
    Require(head / 2 <= kMaxPageValues, "a page has a run that is too long");
    if (head % 2 == 0) {
      repeated_ =
          LoadRaw<uint32_t>(TakeBytes(rest_, (width_ + 7) / 8).data()) & LowBits((width_ + 7) / 8 * 8);
      Require(repeated_ <= LowBits(width_), "a page has a level or an index that is too large");
      packed_ = nullptr;
      left_ = head / 2;
    } else {
      // Some writers leave out the padding of the last run.
      const std::string_view packed = TakeBytes(rest_, std::min<uint64_t>(head / 2 * width_, rest_.size()));
      packed_ = packed.data();
      bit_ = 0;
      left_ = width_ == 0 ? head / 2 * 8 : packed.size() * 8 / width_;
    }
  }
  const uint64_t count = std::min(left_, wanted);
  left_ -= count;
  return count;
}

void RunDecoder::Decode(std::span<uint32_t> out) {
  while (!out.empty()) {
    const std::span<uint32_t> some = out.first(TakeFromRun(out.size()));
    out = out.subspan(some.size());
    if (packed_ == nullptr) {
      std::ranges::fill(some, repeated_);
      continue;
    }
    // These are copies, since the compiler must assume that a store to `out` changes any member.
    const char* const packed = packed_;
    const unsigned width = width_;
    uint64_t bit = bit_;
#pragma GCC unroll 4
    for (uint32_t& value : some) {
      value = BitsAt(packed, bit) & LowBits(width);
      bit += width;
    }
    bit_ = bit;
  }
}

void RunDecoder::Skip(uint64_t count) {
  while (count > 0) {
    const uint64_t skipped = TakeFromRun(count);
    bit_ += skipped * width_;
    count -= skipped;
  }
}

void RunDecoder::DecodeBits(uint8_t* bitmap, int64_t first, int64_t count) {
  for (auto at = static_cast<uint64_t>(first), end = at + count; at < end;) {
    for (uint64_t left = TakeFromRun(end - at); left > 0;) {
      const auto size = static_cast<unsigned>(std::min<uint64_t>(left, kWordBits));
      const uint64_t bits = packed_ != nullptr ? BitsAt(packed_, bit_) : -uint64_t{repeated_};
      const uint64_t word = bitmap[at / 8] | (bits & LowBits(size)) << at % 8;
      std::memcpy(bitmap + at / 8, &word, sizeof word);
      bit_ += size;
      at += size;
      left -= size;
    }
  }
}

DeltaDecoder::DeltaDecoder(std::string_view bytes) : rest_(bytes) {
  const uint64_t block_values = TakeVarint(rest_);
  miniblocks_ = TakeVarint(rest_);
  const uint64_t count = TakeVarint(rest_);
  last_ = TakeZigzag(rest_);
  miniblock_values_ = miniblocks_ == 0 ? 0 : block_values / miniblocks_;
  Require(
      std::max(block_values, count) <= kMaxPageValues && miniblock_values_ > 0 && miniblock_values_ % 32 == 0,
      "a page's differences have a malformed header");
  // The first value is read as a miniblock of one difference, which is zero.
  packed_ = rest_.data();
  left_ = std::min<uint64_t>(count, 1);
  unstarted_ = count - left_;
}

void DeltaDecoder::StartMiniblock() {
  Require(unstarted_ > 0, "a page has fewer values than it says");
  if (widths_.empty()) {
    least_ = TakeZigzag(rest_);
    widths_ = TakeBytes(rest_, miniblocks_);
  }
  width_ = static_cast<uint8_t>(TakeBytes(widths_, 1)[0]);
  left_ = std::min(miniblock_values_, unstarted_);
  unstarted_ -= left_;
  Require(width_ <= 64 && left_ * width_ <= 8 * rest_.size(), "a page's differences are malformed");
  // Some writers leave out the padding of the last miniblock.
  packed_ = TakeBytes(rest_, std::min<uint64_t>(miniblock_values_ * width_ / 8, rest_.size())).data();
  bit_ = 0;
}

template <typename T>
void DeltaDecoder::Decode(std::span<T> out) {
  while (!out.empty()) {
    if (left_ == 0) StartMiniblock();
    const std::span<T> some = out.first(std::min<uint64_t>(left_, out.size()));
    out = out.subspan(some.size());
    left_ -= some.size();
    const char* const packed = packed_;
    const unsigned width = width_;
    const uint64_t least = least_;
    uint64_t last = last_;  // The sums may wrap around.
    uint64_t bit = bit_;
    if (width <= kWordBits) {
#pragma GCC unroll 4
      for (T& value : some) {
        value = static_cast<T>(last += least + (BitsAt(packed, bit) & LowBits(width)));
        bit += width;
      }
    } else {
      for (T& value : some) {
        const uint64_t high = BitsAt(packed, bit + 32) & LowBits(width - 32);
        value = static_cast<T>(last += least + (high << 32 | (BitsAt(packed, bit) & LowBits(32))));
        bit += width;
      }
    }
    last_ = last;
    bit_ = bit;
  }
}

template void DeltaDecoder::Decode(std::span<int32_t>);
template void DeltaDecoder::Decode(std::span<int64_t>);
template void DeltaDecoder::Decode(std::span<uint32_t>);

std::string_view DeltaDecoder::After() const {
  DeltaDecoder ahead = *this;
  while (ahead.unstarted_ > 0) ahead.StartMiniblock();
  return ahead.rest_;
}

}  // namespace headrace::pages
