// The bytes of one source file, decompressed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include "formats/read_options.h"
#include "formats/source_files.h"

namespace headrace::formats {

// What Arrow asks of a stream, on top of one call that reads. For one thread at a time.
class SequentialStream : public arrow::io::InputStream {
 public:
  // These return fewer bytes than asked for only at the end.
  arrow::Result<int64_t> Read(int64_t size, void* out) final;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) final;

  // The next `size` bytes, which stay unread. Valid until the next call.
  arrow::Result<std::string_view> Peek(int64_t size) final;
  // Puts bytes back, to be read next.
  void Unread(std::string_view bytes);
  // Whether the last Read met the end.
  bool came_short() const { return came_short_; }

  arrow::Result<int64_t> Tell() const final { return position_; }
  arrow::Status Close() final { return arrow::Status::OK(); }
  bool closed() const final { return false; }

 private:
  // At least one byte, or none at the end.
  virtual arrow::Result<int64_t> ReadSome(int64_t size, char* out) = 0;

  std::string ahead_;
  size_t ahead_used_ = 0;
  int64_t position_ = 0;
  bool ended_ = false;  // A terminal would wait again after its end.
  bool came_short_ = false;
};

class DecodingStream;

class Input {
 public:
  // `stop` ends a wait for a pipe.
  static absl::StatusOr<Input> Open(const SourceFile& file, std::stop_token stop);

  const SourceFile& file() const { return file_; }
  SequentialStream& stream() const { return *plain_; }

  // Makes stream() give UTF-8, before anything is read.
  void DecodeText(Encoding encoding);
  // After that: what the text has shown itself to be so far.
  Encoding encoding() const;

  // How much of the file, as it is stored, has been read.
  uint64_t stored_position() const { return *stored_->Tell(); }

  // In place of stream(), for formats that start at their end. What is not a plain regular file is first
  // copied to a temporary file that has no name.
  absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Seekable() const;

  // An error of Arrow's about this file, with the file's name.
  absl::Status Named(const arrow::Status& status) const;
  template <typename T>
  absl::StatusOr<T> Named(arrow::Result<T> result) const {
    if (!result.ok()) return Named(result.status());
    return result.MoveValueUnsafe();
  }

 private:
  SourceFile file_;
  std::shared_ptr<SequentialStream> stored_;
  std::shared_ptr<SequentialStream> plain_;  // The same object, unless the file is compressed or text.
  const DecodingStream* decoding_ = nullptr;
};

}  // namespace headrace::formats
