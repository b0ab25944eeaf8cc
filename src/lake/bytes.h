// A byte buffer for inner loops.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "base/raw_bytes.h"

namespace headrace::lake {

// Unlike a string, it grows without filling, and kSlack bytes past its end may be read or written.
class Bytes {
 public:
  static constexpr size_t kSlack = 32;

  // Adds `count` bytes for the caller to fill.
  char* Extend(size_t count) {
    if (size_ + count + kSlack > capacity_) {
      capacity_ = std::max(size_ + count + kSlack, capacity_ + capacity_ / 2);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      if (size_ > 0) std::memcpy(larger.get(), data_.get(), size_);
      data_ = std::move(larger);
    }
    size_ += count;
    return data_.get() + size_ - count;
  }

  void Append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(Extend(bytes.size()), bytes.data(), bytes.size());
  }

  void Truncate(size_t size) { size_ = size; }

  char* data() { return data_.get(); }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<char[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

inline void AppendVarint(uint64_t value, Bytes& out) {
  for (; value >= 0x80; value >>= 7) *out.Extend(1) = static_cast<char>(value | 0x80);
  *out.Extend(1) = static_cast<char>(value);
}

}  // namespace headrace::lake
