// The bytes of one file, decompressed.
#pragma once

#include <cstdint>
#include <functional>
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
  // Reads back what has been written. More may be written afterwards.
  absl::StatusOr<std::shared_ptr<arrow::Buffer>> Read(uint64_t offset, size_t size) const;

 private:
  friend class Input;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
};

class DigestingStream;

// A chain of streams: the stored bytes, then perhaps a decompressor, a digest and a converter to UTF-8.
// Copies of an Input share the chain, and so the position in it. For one thread at a time.
class Input {
 public:
  // Detects the compression. `stop` ends a wait for a pipe or for S3.
  static absl::StatusOr<Input> Open(const SourceFile& file, std::stop_token stop);
  // The same for a file whose stored bytes are `stored`.
  static absl::StatusOr<Input> FromStream(SourceFile file, std::shared_ptr<SequentialStream> stored);

  // Call after the last write to `spool`. Its bytes are not decompressed, and are read into memory from
  // `pool`.
  static absl::StatusOr<Input> FromSpool(std::string name, const SpoolFile& spool, arrow::MemoryPool* pool);

  const SourceFile& file() const { return file_; }
  SequentialStream& stream() const { return *plain_; }

  // Digests the decompressed bytes as they are read. Call it before anything is read, and before DecodeText.
  void StartDigest();
  // After StartDigest. Reads what is left, and returns the digest of it all.
  absl::StatusOr<std::string> FinishDigest() const;

  // Makes stream() give UTF-8; see InUtf8. Call it before anything is read.
  absl::Status DecodeText(std::string& encoding);

  // See WithoutFooter. Call it after DecodeText, before anything is read.
  void DropFooter(size_t lines, std::string line_end);

  // For a member of an archive: `position` tells how much of the archive has been read for it.
  void CountStoredBytesBy(std::function<uint64_t()> position) { position_ = std::move(position); }

  // How much of the file, as it is stored, has been read.
  uint64_t stored_position() const { return position_ ? position_() : *stored_->Tell(); }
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
  std::shared_ptr<SequentialStream> plain_;  // The last of the chain, which may be `stored_` itself.
  std::shared_ptr<DigestingStream> digesting_;
  bool compressed_ = false;
  std::function<uint64_t()> position_;
};

}  // namespace headrace::io
