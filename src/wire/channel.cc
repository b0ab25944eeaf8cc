#include "wire/channel.h"

#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::wire {
namespace {

// How much one connection moves before the others on its loop get a turn.
constexpr size_t kTurnBytes = size_t{1} << 20;
// When fewer bytes than this are queued, Write pulls more frames from the subclass.
constexpr size_t kLowWaterBytes = size_t{512} << 10;

size_t TotalSize(std::span<const iovec> buffers) {
  size_t total = 0;
  for (const iovec& buffer : buffers) total += buffer.iov_len;
  return total;
}

// Closes a descriptor whose task was dropped because its loop had stopped.
struct Unadopted {
  explicit Unadopted(int descriptor) : fd(descriptor) {}
  ~Unadopted() {
    if (fd >= 0) close(fd);
  }
  int fd;
};

}  // namespace

Channel::Channel(EventLoop& loop) : loop_(loop), last_heard_(absl::ToUnixNanos(SteadyNow())) {}

EventLoop::Task Channel::Then(void (Channel::*step)()) {
  return [self = shared_from_this(), step] {
    const MutexLock lock(self->mutex_);
    if (self->socket_ != nullptr) (self.get()->*step)();
  };
}

void Channel::Start(int fd, std::shared_ptr<const TlsContext> tls) {
  loop_.Post(
      [this, self = shared_from_this(), tls = std::move(tls), unadopted = std::make_shared<Unadopted>(fd)] {
        const MutexLock lock(mutex_);
        if (closed_) return;
        plain_ = tls == nullptr;
        auto socket = loop_.Adopt(std::exchange(unadopted->fd, -1));
        if (socket.ok() && tls != nullptr) socket = tls->Wrap(loop_, *std::move(socket));
        if (!socket.ok()) return Finish(socket.status());
        socket_ = *std::move(socket);
        Read();
      });
}

void Channel::Wake() {
  if (!write_due_.exchange(true)) loop_.Post(Then(&Channel::Write));
}

void Channel::WriteHere() {
  if (!mutex_.TryLock()) return Wake();
  const MutexLock lock(mutex_, std::adopt_lock);
  if (!plain_ || socket_ == nullptr || writer_.queued_bytes() > 0) return Wake();
  Pull(writer_);
  // Ignore an error here. The bytes stay queued, so the loop's Write gets the error too, and closes the
  // channel.
  if (writer_.queued_bytes() > 0) writer_.Written(socket_->Write(writer_.Next()).value_or(0));
  // Pull again, as Write does. A subclass knows that it is idle only from a Pull that finds nothing.
  if (writer_.queued_bytes() == 0) Pull(writer_);
  if (writer_.queued_bytes() > 0) Wake();
}

void Channel::Close(const absl::Status& cause) {
  loop_.Post([this, self = shared_from_this(), cause] {
    const MutexLock lock(mutex_);
    if (socket_ != nullptr) Pull(writer_);
    Finish(cause);
  });
}

absl::Status Channel::ReadSome() {
  for (size_t turn = 0; turn < kTurnBytes;) {
    const std::span<const iovec> buffers = reader_.Buffers();
    const size_t room = TotalSize(buffers);
    HEADRACE_ASSIGN_OR_RETURN(const size_t bytes, socket_->Read(buffers));
    if (bytes == 0) break;
    if (turn == 0) last_heard_.store(absl::ToUnixNanos(SteadyNow()), std::memory_order_relaxed);
    HEADRACE_RETURN_IF_ERROR(reader_.Received(bytes));
    if (bytes < room) break;
    turn += bytes;
  }
  return absl::OkStatus();
}

void Channel::Read() {
  write_due_ = true;
  const absl::Status status = CatchExceptions("reading a frame", [this] { return ReadSome(); });
  if (!status.ok()) return Finish(status);
  socket_->WhenReadable(Then(&Channel::Read));
  Write();
}

void Channel::Write() {
  if (awaiting_room_) return;
  for (size_t turn = 0; turn < kTurnBytes;) {
    if (writer_.queued_bytes() < kLowWaterBytes) {
      write_due_ = false;
      Pull(writer_);
    }
    const std::span<const iovec> buffers = writer_.Next();
    if (buffers.empty()) return;
    const size_t offered = TotalSize(buffers);
    const absl::StatusOr<size_t> bytes = socket_->Write(buffers);
    if (!bytes.ok()) {
      // Read once more: the peer may have sent its reason for closing, which is a better error than ours.
      const absl::Status reason = CatchExceptions("reading a frame", [this] { return ReadSome(); });
      return Finish(reason.ok() ? bytes.status() : reason);
    }
    writer_.Written(*bytes);
    if (*bytes < offered) {
      write_due_ = true;
      awaiting_room_ = true;
      return socket_->WhenWritable(Then(&Channel::OnRoom));
    }
    turn += *bytes;
  }
  write_due_ = true;
  loop_.Post(Then(&Channel::Write));
}

void Channel::OnRoom() {
  awaiting_room_ = false;
  Write();
}

void Channel::Finish(const absl::Status& cause) {
  if (std::exchange(closed_, true)) return;
  write_due_ = true;
  OnClosing(cause, writer_);
  while (socket_ != nullptr && writer_.queued_bytes() > 0) {
    const size_t bytes = socket_->Write(writer_.Next()).value_or(0);
    if (bytes == 0) break;
    writer_.Written(bytes);
  }
  socket_.reset();
  writer_ = FrameWriter();
}

}  // namespace headrace::wire
