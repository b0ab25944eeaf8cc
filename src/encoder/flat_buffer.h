// The little of FlatBuffers that Arrow's IPC messages need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace headrace::encoder {

// Appends a buffer to a string, from its root down. An offset in a FlatBuffer must point forwards, so a
// parent leaves a *slot* for each child, and the call that adds the child fills it.
//
// Every field of a table gets a cell of 8 bytes. The machine is little-endian, so a reader finds a narrower
// value at the start of its cell.
class FlatBufferWriter {
 public:
  using Slot = size_t;

  // For a field that is a slot, and for one that is left out.
  static constexpr int64_t kSlot = 0;
  static constexpr std::nullopt_t kAbsent = std::nullopt;

  // The slots of a table's fields, or of a vector's elements.
  struct Slots {
    Slot operator[](size_t index) const { return first + stride * index; }

    size_t first;
    size_t stride;
  };

  // The size of `out` must be a multiple of 8.
  explicit FlatBufferWriter(std::string& out) : out_(out), root_(out.size()) { Put<uint32_t>(0); }

  Slot root() const { return root_; }

  // `fields` are in the order of the table's declaration, where a union counts twice: as its kind and its
  // slot.
  Slots AddTable(Slot from, std::initializer_list<std::optional<int64_t>> fields) {
    // The vtable has its own size, the table's, and the offset of each field.
    PadTo(2, 0);
    const size_t vtable = out_.size();
    Put<uint16_t>(4 + 2 * fields.size());
    Put<uint16_t>(4 + 8 * fields.size());
    size_t cell = 4;
    for (const std::optional<int64_t>& field : fields) {
      Put<uint16_t>(field ? cell : 0);
      cell += 8;
    }
    const size_t first_cell = Begin(from);
    Put<int32_t>(first_cell - 4 - vtable);
    for (const std::optional<int64_t>& field : fields) Put<int64_t>(field.value_or(0));
    return {first_cell, 8};
  }

  // A vector of `count` elements, which the caller then appends with Put.
  void BeginVector(Slot from, size_t count) {
    Begin(from);
    Put<uint32_t>(count);
  }

  Slots AddVectorOfTables(Slot from, size_t count) {
    BeginVector(from, count);
    const Slots slots = {out_.size(), 4};
    out_.append(4 * count, '\0');
    return slots;
  }

  void AddString(Slot from, std::string_view text) {
    BeginVector(from, text.size());
    out_.append(text).push_back('\0');
  }

  template <typename T>
  void Put(auto value) {
    const T narrowed = static_cast<T>(value);
    out_.append(reinterpret_cast<const char*>(&narrowed), sizeof narrowed);
  }

  void Finish() { PadTo(8, 0); }

 private:
  void PadTo(size_t multiple, size_t remainder) { out_.append((remainder - out_.size()) % multiple, '\0'); }

  // Points the slot at a new object. Each starts with 4 bytes, after which it is aligned to 8. Returns that
  // place.
  size_t Begin(Slot from) {
    PadTo(8, 4);
    const auto distance = static_cast<uint32_t>(out_.size() - from);
    std::memcpy(&out_[from], &distance, sizeof distance);
    return out_.size() + 4;
  }

  std::string& out_;
  const Slot root_;
};

}  // namespace headrace::encoder
