// Parquet's hybrid of run lengths and bit packing, for levels and dictionary indexes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "lake/bytes.h"

namespace headrace::lake {

// Packs the low `bits` (at most 16) of each value, and pads to a multiple of eight values.
template <typename T>
void AppendPacked(std::span<const T> values, int bits, Bytes& to) {
  const auto pack_eight = [bits](const T* eight, char* out) {
    uint64_t low = 0;
    uint64_t high = 0;
    for (int i = 0; i < 4; ++i) {
      low |= uint64_t{eight[i]} << (i * bits);
      high |= uint64_t{eight[i + 4]} << (i * bits);
    }
    SaveRaw(low | static_cast<__uint128_t>(high) << (4 * bits), out);
  };
  char* out = to.Extend((values.size() + 7) / 8 * bits);
  for (; values.size() >= 8; values = values.subspan(8), out += bits) pack_eight(values.data(), out);
  if (values.empty()) return;
  T last[8] = {};
  std::ranges::copy(values, last);
  pack_eight(last, out);
}

template <typename T>
void AppendRuns(std::span<const T> values, int bits, Bytes& out) {
  constexpr size_t kShortestRun = 16;
  // Some readers unpack a whole packed run at once.
  constexpr size_t kLongestPacked = 504;
  const auto repeats = [&](size_t at) {
    return at + kShortestRun <= values.size() &&
           std::memcmp(&values[at], &values[at + 1], (kShortestRun - 1) * sizeof(T)) == 0;
  };
  while (!values.empty()) {
    size_t count = 0;
    if (repeats(0)) {
      while (repeats(count)) count += kShortestRun - 1;
      while (count < values.size() && values[count] == values[0]) ++count;
      AppendVarint(count << 1, out);
      SaveRaw(values[0], out.Extend((bits + 7) / 8));
    } else {
      // Only the last packed run may be padded, so the others end at a multiple of eight.
      while (count < std::min(values.size(), kLongestPacked) && !repeats(count)) count += 8;
      AppendVarint(count / 8 << 1 | 1, out);
      count = std::min(count, values.size());
      AppendPacked(values.first(count), bits, out);
    }
    values = values.subspan(count);
  }
}

}  // namespace headrace::lake
