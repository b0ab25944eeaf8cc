#include "lake/parquet/dictionary.h"

#include <algorithm>
#include <bit>

namespace headrace::lake {
namespace {

constexpr size_t kMaxEntries = 32768;
constexpr size_t kMaxBytes = size_t{1} << 20;
constexpr size_t kMaxValues = size_t{4} << 20;
// Past this many collisions for one value, give the dictionary up. Otherwise it could take quadratic time.
constexpr int kMaxProbes = 48;

// Values drawn evenly from kMaxEntries repeat about 60 times in a sample of 2,048. Far fewer repeats mean
// that the dictionary would overflow, so most columns that are nearly unique cost only that sample.
constexpr size_t kSampleEntries = 2048;
constexpr size_t kFewestRepeats = 32;

uint64_t Mix(uint64_t value) {
  const __uint128_t product = static_cast<__uint128_t>(value) * 0x9e3779b97f4a7c15;
  return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) * 0xd6e8feb86659fd93;
}

// The first eight bytes, with zeros for those past `length`.
uint64_t FirstBytes(const char* bytes, uint32_t length) {
  static constexpr uint64_t kMasks[] = {
      0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff, ~uint64_t{0}};
  return LoadRaw<uint64_t>(bytes) & kMasks[std::min(length, 8U)];
}

}  // namespace

void Dictionary::Reset(int width, int64_t rows) {
  width_ = width;
  max_entries_ = std::clamp<size_t>(rows / 4, 1, kMaxEntries);
  slots_.assign(std::bit_ceil(4 * max_entries_), 0);
  hash_shift_ = 64 - std::countr_zero(slots_.size());
  entries_.clear();
  plain_.Truncate(0);
  indexes_.clear();
}

bool Dictionary::Add(const Bytes& values, int64_t count) {
  if (indexes_.size() + count > kMaxValues) return false;
  const char* data = values.view().data();
  switch (width_) {
    case 0:
      return AddAll<0>(data, count);
    case 4:
      return AddAll<4>(data, count);
    case 8:
      return AddAll<8>(data, count);
    case 16:
      return AddAll<16>(data, count);
    default:
      return false;
  }
}

template <int kWidth>
bool Dictionary::AddAll(const char* values, int64_t count) {
  const size_t first = indexes_.size();
  indexes_.resize(first + count);
  uint16_t* out = indexes_.data() + first;
  const size_t mask = slots_.size() - 1;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t length = kWidth == 0 ? LoadRaw<uint32_t>(values) : kWidth;
    const char* value = values + (kWidth == 0 ? 4 : 0);
    values = value + length;
    // Strings of up to 16 bytes need no branch on their length, which would be mispredicted.
    const Words words = {
        FirstBytes(value, length),
        kWidth == 4 || kWidth == 8 ? 0 : FirstBytes(value + 8, length - std::min(length, 8U))};
    uint64_t hash = Mix(words[0] + length + std::rotl(words[1] * 0x9e3779b97f4a7c15, 32));
    for (uint32_t at = 16; at < length; at += 8)
      hash = Mix(hash ^ LoadRaw<uint64_t>(value + std::min(at, length - 8)));

    size_t slot = hash >> hash_shift_;
    for (int probes = 0; slots_[slot] != 0; slot = (slot + 1) & mask) {
      const Entry& entry = entries_[slots_[slot] - 1];
      if (entry.words[0] == words[0] && entry.words[1] == words[1] && entry.length == length &&
          (length <= 16 || std::memcmp(plain_.data() + entry.start, value, length) == 0)) {
        break;
      }
      if (++probes == kMaxProbes) return false;
    }
    if (slots_[slot] == 0) {
      if (!Insert({value, length}, words, first + i)) return false;
      slots_[slot] = static_cast<uint16_t>(entries_.size());
    }
    out[i] = slots_[slot] - 1;
  }
  return true;
}

bool Dictionary::Insert(std::string_view value, Words words, size_t values_seen) {
  if (entries_.size() == max_entries_ || plain_.size() + value.size() > kMaxBytes) return false;
  if (entries_.size() == kSampleEntries && values_seen < kSampleEntries + kFewestRepeats) return false;
  const auto length = static_cast<uint32_t>(value.size());
  if (width_ == 0) SaveRaw(length, plain_.Extend(4));
  entries_.push_back({words, length, static_cast<uint32_t>(plain_.size())});
  plain_.Append(value);
  return true;
}

}  // namespace headrace::lake
