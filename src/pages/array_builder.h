// Turning decoded values, which leave out the NULLs, into an Arrow array.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <parquet/types.h>

#include "pages/bytes.h"

namespace headrace::pages {

// Collects the values that are not NULL, without gaps, and the bitmap that tells their rows. Finish then
// moves each value to its row. `Value` is a number, a bool or a parquet::ByteArray. Every call may throw.
template <typename Value>
class ArrayBuilder {
 public:
  static constexpr bool kIsText = std::is_same_v<Value, parquet::ByteArray>;

  // `text_bytes` is a guess.
  ArrayBuilder(int64_t max_rows, int64_t text_bytes, arrow::MemoryPool* pool) : pool_(pool) {
    PARQUET_ASSIGN_OR_THROW(valid_, arrow::AllocateEmptyBitmap(max_rows + 64, pool));
    PARQUET_ASSIGN_OR_THROW(slots_,
                            arrow::AllocateBuffer((max_rows + (kIsText ? 1 : 0)) * sizeof(Slot), pool));
    if constexpr (kIsText) {
      PARQUET_ASSIGN_OR_THROW(text_, arrow::AllocateResizableBuffer(text_bytes + kShortText, pool));
      slots()[0] = 0;
    }
  }

  // All clear at first, and followed by eight spare bytes.
  uint8_t* valid() { return valid_->mutable_data(); }
  int64_t text_bytes() const { return kIsText ? static_cast<int64_t>(slots_->data_as<Slot>()[count_]) : 0; }

  // Room for the next numbers or booleans, for the caller to fill.
  std::span<Value> Extend(size_t count) { return {slots() + std::exchange(count_, count_ + count), count}; }

  // `bytes` is the sum of their lengths. With `has_slack`, kSlack bytes follow each.
  void AppendStrings(std::span<const Value> strings, int64_t bytes, bool has_slack) {
    const int64_t total = text_bytes() + bytes;
    Require(total <= std::numeric_limits<int32_t>::max(), "a batch of strings is over the limit of 2 GiB");
    if (total + kShortText > text_->size())
      PARQUET_THROW_NOT_OK(text_->Resize(std::max(total + kShortText, text_->size() * 3 / 2)));
    uint8_t* const text = text_->mutable_data();
    int32_t* ends = slots() + count_;
    int32_t end = *ends;
    const uint32_t short_below = has_slack ? kShortText + 1 : 0;
    for (const parquet::ByteArray string : strings) {
      if (string.len < short_below) {
        std::memcpy(text + end, string.ptr, kShortText);  // A copy of a constant size needs no call.
      } else if (string.len > 0) {
        std::memcpy(text + end, string.ptr, string.len);
      }
      *++ends = end += static_cast<int32_t>(string.len);
    }
    count_ += strings.size();
  }

  std::shared_ptr<arrow::ArrayData> Finish(const std::shared_ptr<arrow::DataType>& type, int64_t rows) {
    const int64_t nulls = rows - count_;
    if constexpr (kIsText) {
      // Giving memory back may copy the text, so do that only if it is worth it.
      const bool is_half_empty = text_bytes() < text_->size() / 2;
      PARQUET_THROW_NOT_OK(text_->Resize(text_bytes(), /*shrink_to_fit=*/is_half_empty));
    }
    MoveToRows(rows);
    arrow::BufferVector buffers = {nulls > 0 ? valid_ : nullptr, InWidthOf(*type, rows)};
    if (kIsText) buffers.push_back(text_);
    return arrow::ArrayData::Make(type, rows, std::move(buffers), nulls);
  }

 private:
  using Slot = std::conditional_t<kIsText, int32_t, Value>;  // For strings, an offset.
  static constexpr int64_t kShortText = 32;

  Slot* slots() { return slots_->mutable_data_as<Slot>(); }

  // Works backwards, in place, and without a branch for each row. A NULL gets zero, or an empty string.
  void MoveToRows(int64_t rows) {
    Slot* const slot = slots();
    const uint8_t* const bits = valid();
    for (int64_t left = count_, row = rows; row > left; --row) {
      const bool is_valid = arrow::bit_util::GetBit(bits, row - 1);
      if constexpr (kIsText) {
        slot[row] = slot[left];
      } else {
        const Slot choices[] = {Slot{}, left > 0 ? slot[left - 1] : Slot{}};
        slot[row - 1] = choices[is_valid];
      }
      left -= is_valid;
    }
  }

  // Parquet stores narrow integers in 32 bits, and short decimals in 32 or 64. Arrow packs booleans.
  std::shared_ptr<arrow::Buffer> InWidthOf(const arrow::DataType& type, int64_t rows) {
    if constexpr (std::is_same_v<Value, bool>) {
      PARQUET_ASSIGN_OR_THROW(std::shared_ptr<arrow::Buffer> bits, arrow::AllocateEmptyBitmap(rows, pool_));
      for (int64_t row = 0; row < rows; ++row)
        arrow::bit_util::SetBitTo(bits->mutable_data(), row, slots()[row]);
      return bits;
    } else if constexpr (std::is_integral_v<Value>) {
      if (type.byte_width() == 1) return Converted<int8_t>(rows);
      if (type.byte_width() == 2) return Converted<int16_t>(rows);
      if (type.byte_width() == 16) return Converted<__int128_t>(rows);
    }
    return slots_;
  }

  template <typename To>
  std::shared_ptr<arrow::Buffer> Converted(int64_t rows) {
    PARQUET_ASSIGN_OR_THROW(std::shared_ptr<arrow::Buffer> buffer,
                            arrow::AllocateBuffer(rows * sizeof(To), pool_));
    std::transform(slots(), slots() + rows, buffer->mutable_data_as<To>(),
                   [](Slot value) { return static_cast<To>(value); });
    return buffer;
  }

  arrow::MemoryPool* const pool_;
  std::shared_ptr<arrow::Buffer> valid_;
  std::shared_ptr<arrow::Buffer> slots_;
  std::shared_ptr<arrow::ResizableBuffer> text_;
  int64_t count_ = 0;  // Of the values.
};

}  // namespace headrace::pages
