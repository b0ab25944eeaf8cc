// The bytes of one file, decompressed.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/result.h>

#include "io/files.h"
#include "io/stream.h"

namespace headrace::io {

// A temporary file for input that arrives in order but is read from its end, as Parquet is. It has no name,
// so it vanishes with the last of its readers, or with the process.
class SpoolFile {
 public:
  // `folder` is empty for the system's temporary one.
  static absl::StatusOr<SpoolFile> Create(const std::string& folder);
  absl::Status Write(std::string_view bytes);

 private:
  friend class Input;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
};

// A chain of streams: the stored bytes, then perhaps a decompressor, then perhaps a converter to UTF-8.
// Copies of an Input share the chain, and so the position in it. For one thread at a time.
class Input {
 public:
  // Detects the compression. `stop` ends a wait for a pipe or for S3.
  static absl::StatusOr<Input> Open(const SourceFile& file, std::stop_token stop);
  // Call after the last write to `spool`. Its bytes are not decompressed, and are read into memory from
  // `pool`.
  static absl::StatusOr<Input> FromSpool(std::string name, const SpoolFile& spool, arrow::MemoryPool* pool);

  const SourceFile& file() const { return file_; }
  SequentialStream& stream() const { return *plain_; }

  // Makes stream() give UTF-8; see InUtf8. Call it before anything is read.
  absl::Status DecodeText(std::string& encoding);

  // How much of the file, as it is stored, has been read.
  uint64_t stored_position() const { return *stored_->Tell(); }
  // The size of the file as it is stored. That of a pipe is known only after Seekable.
  uint64_t stored_size() const { return file_.regular ? file_.size : stored_position(); }

  // Use in place of stream() for a format that is read from its end. A pipe or a compressed file is first
  // copied to a SpoolFile.
  absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Seekable() const;

  // Converts an error of Arrow's, and puts the file's name and `place`, such as " batch 3", before it.
  absl::Status Named(const arrow::Status& status, std::string_view place = "") const;
  template <typename T>
  absl::StatusOr<T> Named(arrow::Result<T> result, std::string_view place = "") const {
    if (!result.ok()) return Named(result.status(), place);
    return result.MoveValueUnsafe();
  }

 private:
  SourceFile file_;
  std::shared_ptr<arrow::io::RandomAccessFile> spooled_;  // Set by FromSpool.
  std::shared_ptr<SequentialStream> stored_;
  std::shared_ptr<SequentialStream> plain_;  // The same object, unless the file is compressed or text.
};

}  // namespace headrace::io
