// Numbers as the bytes that they have in memory, at any alignment.
#pragma once

#include <bit>
#include <cstring>

namespace headrace {

static_assert(std::endian::native == std::endian::little, "stored numbers are copied as they are");

template <typename T>
T LoadRaw(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void SaveRaw(T value, void* to) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace headrace
