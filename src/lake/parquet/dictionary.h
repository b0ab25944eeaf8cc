// Numbering the distinct values of a column chunk.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lake/bytes.h"

namespace headrace::lake {

// A hash table from each distinct value to its index, which also records the index of every value that was
// added. Call Reset, then Add any number of times, and then read the results. For one thread.
class Dictionary {
 public:
  // Starts again, for about `rows` values of `width` bytes (zero: byte arrays).
  void Reset(int width, int64_t rows);

  // Adds `count` values in Parquet's plain encoding. Returns false as soon as there are too many distinct
  // ones for a dictionary to pay. The results are then invalid until the next Reset.
  bool Add(const Bytes& values, int64_t count);

  int size() const { return static_cast<int>(entries_.size()); }
  const Bytes& plain() const { return plain_; }
  std::span<const uint16_t> indexes() const { return indexes_; }

 private:
  using Words = std::array<uint64_t, 2>;  // A value's first 16 bytes, padded with zeros.
  struct Entry {
    Words words;
    uint32_t length;
    uint32_t start;  // In `plain_`.
  };

  template <int kWidth>
  bool AddAll(const char* values, int64_t count);
  bool Insert(std::string_view value, Words words, size_t values_seen);

  int width_ = 0;
  size_t max_entries_ = 0;
  int hash_shift_ = 0;
  std::vector<uint16_t> slots_;  // An index plus one, or zero. Open addressing, at most a quarter full.
  std::vector<Entry> entries_;
  Bytes plain_;
  std::vector<uint16_t> indexes_;
};

}  // namespace headrace::lake
