#include "io/input.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/util/future.h>

#include "base/status.h"
#include "base/temporary_file.h"
#include "columnar/arrow_status.h"
#include "io/archive.h"
#include "io/decompressor.h"
#include "io/descriptor_stream.h"
#include "io/digest.h"
#include "io/footer.h"
#include "io/text_encoding.h"

namespace headrace::io {
namespace {

// Reads an S3 object with a few requests in flight. The first ones are small, since the reader may want only
// the first bytes.
class ObjectStream : public SequentialStream {
 public:
  ObjectStream(std::shared_ptr<arrow::io::RandomAccessFile> file, int64_t size, std::stop_token stop)
      : file_(std::move(file)), size_(size), stop_(std::move(stop)) {}

 private:
  static constexpr int64_t kFirstBytes = 64 << 10;
  static constexpr int64_t kMostBytes = 4 << 20;
  static constexpr size_t kRequests = 4;

  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    if (rest_.empty()) {
      while (asked_ < size_ && requests_.size() < (piece_ ? kRequests : 1)) {
        const int64_t length = std::min(std::clamp(4 * asked_, kFirstBytes, kMostBytes), size_ - asked_);
        requests_.emplace_back(file_->ReadAsync(asked_, length), length);
        asked_ += length;
      }
      if (requests_.empty()) return 0;
      const auto& [request, length] = requests_.front();
      while (!request.Wait(/*seconds=*/0.05)) {
        if (stop_.stop_requested()) return arrow::Status::Cancelled("reading was stopped");
      }
      ARROW_ASSIGN_OR_RAISE(piece_, request.result());
      if (piece_->size() != length) return arrow::Status::IOError("it is shorter than it was");
      rest_ = std::string_view(*piece_);
      requests_.pop_front();
    }
    const size_t count = rest_.copy(out, size);
    rest_.remove_prefix(count);
    return static_cast<int64_t>(count);
  }

  const std::shared_ptr<arrow::io::RandomAccessFile> file_;
  const int64_t size_;
  const std::stop_token stop_;
  int64_t asked_ = 0;
  std::deque<std::pair<arrow::Future<std::shared_ptr<arrow::Buffer>>, int64_t>> requests_;
  std::shared_ptr<arrow::Buffer> piece_;
  std::string_view rest_;  // The part of `piece_` that has not been read.
};

class DecompressingStream : public SequentialStream {
 public:
  DecompressingStream(Codec codec, std::shared_ptr<SequentialStream> stored)
      : decompressor_(Decompressor::Make(codec, /*bounded=*/false)), stored_(std::move(stored)) {}

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    while (true) {
      const absl::StatusOr<size_t> count = decompressor_->Decompress(rest_, {out, static_cast<size_t>(size)});
      if (!count.ok()) return arrow::Status::IOError(count.status().message());
      if (*count > 0) return *count;
      ARROW_ASSIGN_OR_RAISE(piece_, stored_->Read(64 << 10));
      rest_ = std::string_view(*piece_);
      if (!rest_.empty()) continue;
      if (const absl::Status end = decompressor_->Finish(); !end.ok())
        return arrow::Status::IOError(end.message());
      return 0;
    }
  }

  const std::unique_ptr<Decompressor> decompressor_;
  const std::shared_ptr<SequentialStream> stored_;
  std::shared_ptr<arrow::Buffer> piece_;
  std::string_view rest_;  // The part of `piece_` that has not been decompressed.
};

}  // namespace

class DigestingStream final : public SequentialStream {
 public:
  explicit DigestingStream(std::shared_ptr<SequentialStream> bytes) : bytes_(std::move(bytes)) {}

  const Digest& digest() const { return digest_; }

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    ARROW_ASSIGN_OR_RAISE(const size_t count, bytes_->Read(size, out));
    digest_.Add({out, count});
    return count;
  }

  const std::shared_ptr<SequentialStream> bytes_;
  Digest digest_;
};

absl::StatusOr<SpoolFile> SpoolFile::Create(const std::string& folder) {
  HEADRACE_ASSIGN_OR_RETURN(const int fd, OpenTemporaryFile(folder));
  SpoolFile spool;
  HEADRACE_ASSIGN_OR_RETURN(spool.file_, FromArrow(arrow::io::FileOutputStream::Open(fd)));
  return spool;
}

absl::Status SpoolFile::Write(std::string_view bytes) {
  return Annotate(FromArrow(file_->Write(bytes.data(), std::ssize(bytes))), "cannot write a temporary file");
}

absl::StatusOr<Input> Input::Open(const SourceFile& file, std::stop_token stop) {
  if (!file.command.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(auto output, ReadCommand(file.command, std::move(stop)));
    return FromStream(file, std::move(output));
  }
  if (file.s3) {
    auto object = OpenAtAnyOffset(file);
    if (!object.ok()) return Annotate(FromArrow(object.status()), file.name);
    return FromStream(file, std::make_shared<ObjectStream>(*std::move(object), file.size, std::move(stop)));
  }
  // Without O_NONBLOCK, opening a named pipe would wait for its writer beyond the reach of `stop`.
  const int fd = file.path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot read " + file.name);
  return FromStream(file, ReadDescriptor(fd, file.regular, std::move(stop)));
}

absl::StatusOr<Input> Input::FromStream(SourceFile file, std::shared_ptr<SequentialStream> stored) {
  Input input;
  input.file_ = std::move(file);
  input.plain_ = input.stored_ = std::move(stored);
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input.Named(input.stored_->Peek(kCodecMagicBytes)));
  if (const Codec codec = DetectCodec(start); codec != Codec::kNone) {
    input.plain_ = std::make_shared<DecompressingStream>(codec, input.stored_);
  } else if (Archive::Detect(start) == Archive::Kind::kXz) {
    HEADRACE_ASSIGN_OR_RETURN(const auto xz, input.Named(Archive::Open(Archive::Kind::kXz, input.stored_)));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Archive::Member> content, input.Named(xz->Next()));
    // Without content, `stored_` has been read to its end, and so stands for that.
    if (content) input.plain_ = content->bytes;
  }
  input.compressed_ = input.plain_ != input.stored_;
  return input;
}

absl::StatusOr<std::shared_ptr<arrow::Buffer>> SpoolFile::Read(uint64_t offset, size_t size) const {
  const auto read = [&]() -> arrow::Result<std::shared_ptr<arrow::Buffer>> {
    ARROW_ASSIGN_OR_RAISE(const auto file,
                          arrow::io::ReadableFile::Open(fcntl(file_->file_descriptor(), F_DUPFD_CLOEXEC, 0)));
    return file->ReadAt(static_cast<int64_t>(offset), static_cast<int64_t>(size));
  };
  absl::StatusOr<std::shared_ptr<arrow::Buffer>> bytes = FromArrow(read());
  if (!bytes.ok()) return Annotate(bytes.status(), "cannot read a temporary file");
  return bytes;
}

absl::StatusOr<Input> Input::FromSpool(std::string name, const SpoolFile& spool, arrow::MemoryPool* pool) {
  Input input;
  input.file_ = {.name = std::move(name), .regular = true};
  const auto duplicate = [&] { return fcntl(spool.file_->file_descriptor(), F_DUPFD_CLOEXEC, 0); };
  HEADRACE_ASSIGN_OR_RETURN(input.spooled_, input.Named(arrow::io::ReadableFile::Open(duplicate(), pool)));
  const int fd = duplicate();
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot read " + input.file_.name);
  lseek(fd, 0, SEEK_SET);
  input.plain_ = input.stored_ = ReadDescriptor(fd, /*regular=*/true, std::stop_token(), pool);
  return input;
}

void Input::StartDigest() { plain_ = digesting_ = std::make_shared<DigestingStream>(plain_); }

absl::StatusOr<std::string> Input::FinishDigest() const {
  do {
    HEADRACE_RETURN_IF_ERROR(Named(digesting_->Advance(256 << 10)));
  } while (!digesting_->came_short());
  return digesting_->digest().Hex();
}

void Input::DropFooter(size_t lines, std::string line_end) {
  plain_ = WithoutFooter(plain_, lines, std::move(line_end));
}

absl::Status Input::DecodeText(std::string& encoding) {
  HEADRACE_ASSIGN_OR_RETURN(plain_, Named(InUtf8(plain_, encoding)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Input::Seekable() const {
  if (spooled_) return spooled_;
  if (file_.regular && !compressed_) return Named(OpenAtAnyOffset(file_));
  HEADRACE_ASSIGN_OR_RETURN(SpoolFile copy, SpoolFile::Create(""));
  do {
    HEADRACE_ASSIGN_OR_RETURN(const auto piece, Named(plain_->Read(1 << 20)));
    HEADRACE_RETURN_IF_ERROR(Annotate(copy.Write(std::string_view(*piece)), file_.name));
  } while (!plain_->came_short());
  HEADRACE_ASSIGN_OR_RETURN(const Input copied, FromSpool(file_.name, copy, arrow::default_memory_pool()));
  return copied.spooled_;
}

absl::Status Input::Named(const arrow::Status& status, std::string_view place) const {
  return Annotate(FromArrow(status), file_.name + std::string(place));
}

}  // namespace headrace::io
