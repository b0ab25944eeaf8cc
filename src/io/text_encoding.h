// Text in any supported encoding as UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "io/stream.h"

namespace headrace::io {

enum class Encoding : uint8_t { kUnknown, kUtf8, kUtf16, kUtf16Little, kUtf16Big, kWindows1252, kLatin1 };
std::string_view NameOf(Encoding encoding);
std::optional<Encoding> EncodingNamed(std::string_view name);

// Converts text to UTF-8. Malformed text comes out as malformed UTF-8, so that the decoder can name its row.
//
// If the encoding is unknown, it is UTF-16 when the first bytes show that. Otherwise ASCII passes through,
// and the 64 KiB from the first other byte decide: Windows-1252 if they are not UTF-8 and look like Western
// text, else UTF-8.
class DecodingStream : public SequentialStream {
 public:
  DecodingStream(std::shared_ptr<SequentialStream> encoded, Encoding encoding)
      : encoded_(std::move(encoded)), encoding_(encoding) {}

  Encoding encoding() const { return encoding_; }

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override;
  arrow::Status Start();
  arrow::Status DecodePiece();

  const std::shared_ptr<SequentialStream> encoded_;
  Encoding encoding_;
  bool started_ = false;
  bool guessed_ = false;
  std::string decoded_;
  size_t used_ = 0;  // Of `decoded_`.
};

}  // namespace headrace::io
