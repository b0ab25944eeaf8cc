// Parquet's two packed encodings of integers. The bytes must be followed by kSlack more, and every call
// throws if they are malformed or run out.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace headrace::pages {

// The hybrid of run lengths and bit packing, for levels and the indexes of a dictionary.
class RunDecoder {
 public:
  RunDecoder() = default;
  RunDecoder(std::string_view bytes, unsigned width);
  // For the obsolete BIT_PACKED encoding, once its bits are in the usual order: one packed run of width 1.
  static RunDecoder OfPackedBits(std::string_view bytes);

  void Decode(std::span<uint32_t> out);
  void Skip(uint64_t count);
  // For a width of 1. Sets the bits from `first` on, which must be clear and have eight bytes after them.
  void DecodeBits(uint8_t* bitmap, int64_t first, int64_t count);

 private:
  // Returns how many of the next `wanted` values are in one run, and counts them as read.
  uint64_t TakeFromRun(uint64_t wanted);

  std::string_view rest_;
  unsigned width_ = 0;
  uint64_t left_ = 0;             // In this run.
  const char* packed_ = nullptr;  // Null if the run repeats `repeated_`.
  uint64_t bit_ = 0;              // Of the next value in `packed_`.
  uint32_t repeated_ = 0;
};

// DELTA_BINARY_PACKED. After the first value come blocks, each with its least difference, and then several
// miniblocks that each pack what the differences exceed that by.
class DeltaDecoder {
 public:
  DeltaDecoder() = default;
  explicit DeltaDecoder(std::string_view bytes);

  template <typename T>
  void Decode(std::span<T> out);

  // The bytes after all of the values. Call this before Decode.
  std::string_view After() const;

 private:
  void StartMiniblock();

  std::string_view rest_;
  uint64_t miniblocks_ = 0;  // In a block.
  uint64_t miniblock_values_ = 0;
  uint64_t unstarted_ = 0;   // The values after this miniblock.
  std::string_view widths_;  // Of the block's miniblocks after this one.
  uint64_t least_ = 0;
  uint64_t last_ = 0;

  uint64_t left_ = 0;  // In this miniblock.
  unsigned width_ = 0;
  const char* packed_ = nullptr;
  uint64_t bit_ = 0;
};

}  // namespace headrace::pages
