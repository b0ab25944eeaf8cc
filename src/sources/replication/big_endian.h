// The byte order of PostgreSQL's protocol.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace headrace::replication {

template <typename T>
T LoadBigEndian(const char* bytes) {
  // Unrolled, so that the compiler makes it one load and one swap.
  return [bytes]<size_t... kPlace>(std::index_sequence<kPlace...>) {
    using Bits = std::make_unsigned_t<T>;
    return static_cast<T>(
        (... | (Bits{static_cast<uint8_t>(bytes[kPlace])} << 8 * (sizeof(T) - 1 - kPlace))));
  }(std::make_index_sequence<sizeof(T)>());
}

template <typename T>
void AppendBigEndian(T value, std::string& out) {
  for (size_t place = sizeof(T); place-- > 0;) out += static_cast<char>(value >> 8 * place);
}

// Takes the fields of a message from its front. Past the end it gives zeros and empty text, and `ok` turns
// false, so a caller checks once, after the last field.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t size) {
    if (size > rest_.size()) [[unlikely]] {
      Fail();
      return "";
    }
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  template <typename T>
  T Number() {
    const std::string_view bytes = Bytes(sizeof(T));
    return bytes.empty() ? T{} : LoadBigEndian<T>(&bytes.front());
  }

  // Text that ends with a NUL.
  std::string_view Name() {
    const std::string_view name = Bytes(rest_.find('\0'));
    Bytes(1);
    return name;
  }

  void Fail() {
    ok_ = false;
    rest_ = {};
  }
  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }
  // Whether it has read all of the message, and no more.
  bool is_done() const { return ok_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace headrace::replication
