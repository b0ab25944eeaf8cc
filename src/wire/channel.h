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
// room, so that what to send is decided as late as possible. Virtual calls come one at a time, on the loop's
// thread unless WriteHere makes them.
class Channel : public std::enable_shared_from_this<Channel>, protected FrameReader::Receiver {
 public:
  // These may be called from any thread, and never call back before they return.
  // Takes ownership of `fd`. `tls` may be null.
  void Start(int fd, std::shared_ptr<const TlsContext> tls);
  // Has Pull called soon.
  void Wake();
  // Writes what Pull and OnClosing give, as far as the socket takes it at once, and closes.
  void Close(const absl::Status& cause);

  // Like Wake, but if the socket is free, pulls and writes on this thread, which must hold no lock and must
  // not be inside a call from this channel.
  void WriteHere();

  // When bytes last arrived, or the channel was made.
  absl::Time last_heard() const { return absl::FromUnixNanos(last_heard_.load(std::memory_order_relaxed)); }

 protected:
  explicit Channel(EventLoop& loop);

  // While a frame is received.
  std::string PeerName() const { return socket_->PeerName(); }

  // Adds what is waiting to be sent, or about one write's worth of it.
  virtual void Pull(FrameWriter& writer) = 0;
  // Called once, and last. May add a farewell.
  virtual void OnClosing(const absl::Status& cause, FrameWriter& writer) = 0;

 private:
  void Read();
  void Write();
  void OnRoom();
  absl::Status ReadSome();
  void Finish(const absl::Status& cause);
  EventLoop::Task Then(void (Channel::*step)());

  EventLoop& loop_;
  std::atomic<bool> write_due_ = true;  // Write will run, so Wake need not post it.
  std::atomic<int64_t> last_heard_;

  Mutex mutex_;         // Guards all below. Taken before any lock of the subclass.
  bool plain_ = false;  // TLS works on the loop's thread alone.
  std::unique_ptr<Transport> socket_;
  bool closed_ = false;
  bool awaiting_room_ = false;
  FrameReader reader_{*this};
  FrameWriter writer_;
};

}  // namespace headrace::wire
