// Frames over a socket.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/mutex.h"
#include "wire/event_loop.h"
#include "wire/frame_reader.h"
#include "wire/frame_writer.h"
#include "wire/tls.h"

namespace headrace::wire {

// Drives one connection. A subclass receives frames, and is asked for frames to send whenever the socket has
// room, so that what to send is decided as late as possible.
//
// A channel has no socket until the task that Start posts has run. It is then open until Close is called or a
// read or write fails. It cannot be reopened. Every task that it gives the loop holds a reference to it.
//
// `mutex_` is held during every virtual call, so those come one at a time. They run on the loop's thread,
// except that WriteHere calls Pull on its caller's. A subclass may take its own lock inside them. While it
// holds that lock it may call Start, Wake and Close, which only post to the loop, but not WriteHere.
class Channel : public std::enable_shared_from_this<Channel>, protected FrameReader::Receiver {
 public:
  // These may be called from any thread, and never call back before they return.
  // Takes ownership of `fd`. `tls` may be null.
  void Start(int fd, std::shared_ptr<const TlsContext> tls);
  // Asks the loop to call Pull soon.
  void Wake();
  // Closes the connection. Last frames from Pull and OnClosing are written only as far as the socket takes
  // them without waiting.
  void Close(const absl::Status& cause);

  // Like Wake, but if the socket is free, pulls and writes on this thread, which must hold no lock and must
  // not be inside a call from this channel.
  void WriteHere();

  // When bytes last arrived, or the channel was made.
  absl::Time last_heard() const { return absl::FromUnixNanos(last_heard_.load(std::memory_order_relaxed)); }

 protected:
  explicit Channel(EventLoop& loop);

  // As Transport::peer. Call it only from OnControl or OnFrame, when the socket is sure to exist.
  Peer peer() const { return socket_->peer(); }

  // Adds what is waiting to be sent, or about one write's worth of it.
  virtual void Pull(FrameWriter& writer) = 0;
  // Called once, as the last virtual call. It may add a final frame to `writer`.
  virtual void OnClosing(const absl::Status& cause, FrameWriter& writer) = 0;

 private:
  void Read();
  void Write();
  void OnRoom();
  absl::Status ReadSome();
  void Finish(const absl::Status& cause);
  // A task that runs `step` with the lock held, unless the channel has closed by then.
  EventLoop::Task Then(void (Channel::*step)());

  EventLoop& loop_;
  std::atomic<bool> write_due_ = true;  // Write will run, so Wake need not post it.
  std::atomic<int64_t> last_heard_;

  Mutex mutex_;         // Guards all below. Taken before any lock of the subclass.
  bool plain_ = false;  // No TLS. WriteHere needs this, since TLS must stay on the loop's thread.
  std::unique_ptr<Transport> socket_;
  bool closed_ = false;
  bool awaiting_room_ = false;  // The socket is full, and OnRoom will resume the writing.
  FrameReader reader_{*this};
  FrameWriter writer_;
};

}  // namespace headrace::wire
