#include "formats/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <system_error>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/util/compression.h>
#include <arrow/util/future.h>

#include "base/status.h"
#include "base/temporary_file.h"
#include "columnar/arrow_status.h"
#include "formats/text_encoding.h"

namespace headrace::formats {
namespace {

class DescriptorStream : public SequentialStream {
 public:
  DescriptorStream(int fd, bool regular, std::stop_token stop)
      : fd_(fd), regular_(regular), stop_(std::move(stop)) {}
  ~DescriptorStream() override { close(fd_); }

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    constexpr int kStopCheckMillis = 50;
    while (!stop_.stop_requested()) {
      pollfd readable{.fd = fd_, .events = POLLIN};
      if (!regular_ && poll(&readable, 1, kStopCheckMillis) <= 0) continue;
      const ssize_t count = read(fd_, out, size);
      if (count >= 0) return count;
      if (errno != EINTR && errno != EAGAIN) {
        return arrow::Status::IOError(std::generic_category().message(errno));
      }
    }
    return arrow::Status::Cancelled("reading was stopped");
  }

  const int fd_;
  const bool regular_;
  const std::stop_token stop_;
};

// Keeps a few requests ahead of its reader. They start small, since it may want only the file's first bytes.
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
  std::string_view rest_;  // Of that piece.
};

class InflatingStream : public SequentialStream {
 public:
  static arrow::Result<std::shared_ptr<SequentialStream>> Make(arrow::Compression::type type,
                                                               std::shared_ptr<SequentialStream> stored) {
    auto stream = std::make_shared<InflatingStream>();
    ARROW_ASSIGN_OR_RAISE(stream->codec_, arrow::util::Codec::Create(type));
    ARROW_ASSIGN_OR_RAISE(stream->inflated_,
                          arrow::io::CompressedInputStream::Make(stream->codec_.get(), stored));
    return stream;
  }

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override { return inflated_->Read(size, out); }

  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> inflated_;
};

arrow::Compression::type CompressionOf(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return arrow::Compression::GZIP;
  // The second is a skippable frame, with which pzstd begins.
  if (start == "\x28\xb5\x2f\xfd" || start == "\x50\x2a\x4d\x18") return arrow::Compression::ZSTD;
  return arrow::Compression::UNCOMPRESSED;
}

arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> CopyToTemporaryFile(SequentialStream& stream) {
  const absl::StatusOr<int> fd = OpenTemporaryFile("");
  if (!fd.ok()) return arrow::Status::IOError(fd.status().message());
  ARROW_ASSIGN_OR_RAISE(const auto copy, arrow::io::FileOutputStream::Open(*fd));
  do {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> piece, stream.Read(1 << 20));
    ARROW_RETURN_NOT_OK(copy->Write(piece));
  } while (!stream.came_short());
  return arrow::io::ReadableFile::Open(fcntl(*fd, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

arrow::Result<int64_t> SequentialStream::Read(int64_t size, void* out) {
  auto* bytes = static_cast<char*>(out);
  int64_t done = ahead_.copy(bytes, size, ahead_used_);
  ahead_used_ += done;
  while (done < size && !ended_) {
    ARROW_ASSIGN_OR_RAISE(const int64_t count, ReadSome(size - done, bytes + done));
    ended_ = count == 0;
    done += count;
  }
  position_ += done;
  came_short_ = done < size;
  return done;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> SequentialStream::Read(int64_t size) {
  if (size < 0) return arrow::Status::Invalid("a length is negative");
  // The size may come from a damaged file, so memory is taken only as the bytes arrive.
  constexpr int64_t kFirstStep = 16 << 20;
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::ResizableBuffer> buffer, arrow::AllocateResizableBuffer(0));
  int64_t done = 0;
  do {
    ARROW_RETURN_NOT_OK(buffer->Resize(std::min(size, std::max(kFirstStep, 4 * done))));
    ARROW_ASSIGN_OR_RAISE(const int64_t count, Read(buffer->size() - done, buffer->mutable_data() + done));
    done += count;
  } while (done < size && !came_short_);
  ARROW_RETURN_NOT_OK(buffer->Resize(done, /*shrink_to_fit=*/false));
  return buffer;
}

arrow::Result<std::string_view> SequentialStream::Peek(int64_t size) {
  ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> bytes, Read(size));
  Unread(std::string_view(*bytes));
  return std::string_view(ahead_).substr(ahead_used_, bytes->size());
}

void SequentialStream::Unread(std::string_view bytes) {
  if (bytes.size() <= ahead_used_) {
    ahead_used_ -= bytes.size();
    bytes.copy(ahead_.data() + ahead_used_, bytes.size());
  } else {
    ahead_.replace(0, std::exchange(ahead_used_, 0), bytes);
  }
  position_ -= bytes.size();
}

absl::StatusOr<Input> Input::Open(const SourceFile& file, std::stop_token stop) {
  Input input;
  input.file_ = file;
  if (file.s3) {
    HEADRACE_ASSIGN_OR_RETURN(auto object, input.Named(OpenAtAnyOffset(file)));
    input.stored_ = std::make_shared<ObjectStream>(std::move(object), file.size, std::move(stop));
  } else {
    // Without O_NONBLOCK, opening a named pipe would wait for its writer beyond the reach of `stop`.
    const int fd = file.path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return absl::ErrnoToStatus(errno, "cannot read " + file.name);
    input.stored_ = std::make_shared<DescriptorStream>(fd, file.regular, std::move(stop));
  }
  input.plain_ = input.stored_;
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input.Named(input.stored_->Peek(4)));
  if (const auto type = CompressionOf(start); type != arrow::Compression::UNCOMPRESSED) {
    HEADRACE_ASSIGN_OR_RETURN(input.plain_, input.Named(InflatingStream::Make(type, input.stored_)));
  }
  return input;
}

void Input::DecodeText(Encoding encoding) {
  auto decoding = std::make_shared<DecodingStream>(std::move(plain_), encoding);
  decoding_ = decoding.get();
  plain_ = std::move(decoding);
}

Encoding Input::encoding() const { return decoding_->encoding(); }

absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Input::Seekable() const {
  return Named(file_.regular && plain_ == stored_ ? OpenAtAnyOffset(file_) : CopyToTemporaryFile(*plain_));
}

absl::Status Input::Named(const arrow::Status& status) const {
  return Annotate(FromArrow(status), file_.name);
}

}  // namespace headrace::formats
