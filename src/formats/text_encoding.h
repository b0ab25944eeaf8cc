// Text in any supported encoding as UTF-8.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "formats/input.h"
#include "formats/read_options.h"

namespace headrace::formats {

// An unknown encoding is UTF-16 if the first bytes show that. Otherwise it is told from the 64 KiB that start
// at the first byte beyond ASCII, wherever that is: Windows-1252 if they are not UTF-8 and look like Western
// text, else UTF-8. What is malformed comes out as malformed UTF-8, for the parser to place.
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

}  // namespace headrace::formats
