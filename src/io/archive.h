// Reading zip and tar archives and xz streams, with libarchive.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/stream.h"

struct archive;

namespace headrace::io {

// For one thread at a time.
class Archive : public std::enable_shared_from_this<Archive> {
 public:
  enum class Kind { kZip, kTar, kXz };  // An xz stream is an archive of one member.

  struct Member {
    std::string path;
    std::shared_ptr<SequentialStream> bytes;  // Null for a link. Valid until the next member is asked for.
  };

  static constexpr size_t kMagicBytes = 265;
  // Goes by the first kMagicBytes.
  static std::optional<Kind> Detect(std::string_view start);

  // For a zip archive, whose list of members is at its end, `bytes` must be a RandomAccessFile.
  static arrow::Result<std::shared_ptr<Archive>> Open(Kind kind,
                                                      std::shared_ptr<arrow::io::InputStream> bytes);

  // In the archive's order, and without folders. Unset at the end.
  arrow::Result<std::optional<Member>> Next();

  // How far the archive's own bytes have been read.
  uint64_t position() const { return bytes_->Tell().ValueOr(0); }

 private:
  class MemberStream;

  explicit Archive(std::shared_ptr<arrow::io::InputStream> bytes);

  arrow::Status LastError() const;

  const std::shared_ptr<arrow::io::InputStream> bytes_;
  std::shared_ptr<arrow::Buffer> piece_;  // What libarchive is reading.
  arrow::Status read_error_;              // Of `bytes_`. It says more than what libarchive makes of it.
  const std::unique_ptr<archive, int (*)(archive*)> reader_;
};

}  // namespace headrace::io
