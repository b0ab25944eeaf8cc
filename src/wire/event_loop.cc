#include "wire/event_loop.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <span>
#include <system_error>
#include <thread>
#include <utility>

#include <boost/asio/connect.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/status.h"
#include "base/thread.h"

namespace headrace::wire {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

std::chrono::nanoseconds ToChrono(absl::Duration duration) {
  return absl::ToChronoNanoseconds(
      std::min(duration, absl::Hours(24 * 365)));  // Adding it must not overflow.
}

absl::StatusOr<size_t> Transferred(ssize_t result) {
  if (result >= 0) return static_cast<size_t>(result);
  if (errno == EAGAIN || errno == EINTR) return size_t{0};
  return absl::UnavailableError(std::generic_category().message(errno));
}

bool PeerIsLoopback(int fd) {
  tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (getpeername(fd, peer.data(), &size) != 0) return false;
  const int family = peer.data()->sa_family;
  return (family == AF_INET || family == AF_INET6) && peer.address().is_loopback();
}

// The TCP options fail, harmlessly, on a local socket.
void Tune(int fd) {
  const auto set = [fd](int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);  // Frames are gathered before they are written.
  // Limit the unsent bytes in the kernel: while they wait they fall out of the cache, and a message of the
  // head batch cannot get ahead of them. This does not limit the bytes in flight.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 << 10);
  if (!PeerIsLoopback(fd)) return;
  // Loopback has no latency for a large receive window to cover, so keep that small for the same reasons. It
  // has no congestion either, so use Reno: BBR, where it is the default, would pace the packets with timers.
  set(SOL_SOCKET, SO_RCVBUF, 512 << 10);
  constexpr std::string_view kUnpaced = "reno";
  setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
}

// Resolves and connects, within a time limit.
class Dialer : public std::enable_shared_from_this<Dialer> {
 public:
  Dialer(asio::io_context& io, EventLoop::OnSocket done)
      : resolver_(io), socket_(io), timer_(io), done_(std::move(done)) {}

  void Start(const Address& address, absl::Duration timeout) {
    auto self = shared_from_this();
    timer_.expires_after(ToChrono(timeout));
    timer_.async_wait([self](error_code) { self->Finish(asio::error::timed_out); });
    const std::string port = std::to_string(address.port);
    error_code not_numeric;
    const auto ip = asio::ip::make_address(address.host, not_numeric);
    // The resolver starts a thread of its own, which a numeric address can do without.
    if (!not_numeric)
      return Connect(tcp::resolver::results_type::create({ip, uint16_t(address.port)}, "", port));
    resolver_.async_resolve(address.host, port,
                            [self](error_code error, const tcp::resolver::results_type& found) {
                              error ? self->Finish(error) : self->Connect(found);
                            });
  }

 private:
  void Connect(const tcp::resolver::results_type& endpoints) {
    if (!done_) return;
    asio::async_connect(
        socket_, endpoints,
        [self = shared_from_this()](error_code error, const tcp::endpoint&) { self->Finish(error); });
  }

  void Finish(error_code error) {
    if (!done_) return;
    const auto done = std::exchange(done_, nullptr);
    timer_.cancel();
    const int fd = error ? -1 : socket_.release(error);
    if (!error) return done(fd);
    resolver_.cancel();
    error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    done(absl::UnavailableError(error.message()));
  }

  tcp::resolver resolver_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  EventLoop::OnSocket done_;
};

class Socket final : public Transport {
 public:
  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  // This bypasses Asio, which passes at most 64 buffers to one system call. An Arrow chunk has three for each
  // column.
  absl::StatusOr<size_t> Write(std::span<const iovec> buffers) override {
    const int fd = descriptor_.native_handle();
    constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (buffers.size() == 1) return Transferred(send(fd, buffers[0].iov_base, buffers[0].iov_len, kFlags));
    const msghdr message{.msg_iov = const_cast<iovec*>(buffers.data()), .msg_iovlen = buffers.size()};
    return Transferred(sendmsg(fd, &message, kFlags));
  }

  absl::StatusOr<size_t> Read(std::span<const iovec> buffers) override {
    msghdr message{.msg_iov = const_cast<iovec*>(buffers.data()), .msg_iovlen = buffers.size()};
    const int fd = descriptor_.native_handle();
    const ssize_t result = buffers.size() == 1
                               ? recv(fd, buffers[0].iov_base, buffers[0].iov_len, MSG_DONTWAIT)
                               : recvmsg(fd, &message, MSG_DONTWAIT);
    if (result == 0) return absl::UnavailableError("the peer closed the connection");
    return Transferred(result);
  }

  void WhenReadable(EventLoop::Task task) override { Wait(Descriptor::wait_read, std::move(task)); }
  void WhenWritable(EventLoop::Task task) override { Wait(Descriptor::wait_write, std::move(task)); }

 private:
  void Wait(Descriptor::wait_type type, EventLoop::Task task) {
    descriptor_.async_wait(type, [task = std::move(task)](error_code error) {
      if (error != asio::error::operation_aborted) task();
    });
  }

  Descriptor descriptor_;
};

}  // namespace

struct EventLoop::Asio {
  void Accept(EventLoop& loop) {
    if (!acceptor) return;
    acceptor->async_wait(tcp::acceptor::wait_read, [this, &loop](error_code error) {
      if (error || !acceptor) return;
      const int fd = accept4(acceptor->native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
      if (fd >= 0) {
        accepted(fd);
      } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        // Out of descriptors, most likely. The connection stays queued, so trying again at once would spin.
        accepted(absl::UnavailableError(std::generic_category().message(errno)));
        return loop.PostAfter(absl::Milliseconds(100), [this, &loop] { Accept(loop); });
      }
      Accept(loop);
    });
  }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::optional<tcp::acceptor> acceptor;
  OnSocket accepted;
  std::thread thread;
};

EventLoop::EventLoop(const std::string& name) : asio_(std::make_unique<Asio>()) {
  // Creating a timer makes Asio open its descriptors here, where a failure can reach the caller.
  const asio::steady_timer timer(asio_->io);
  asio_->thread = StartThread(name, [asio = asio_.get()] { asio->io.run(); });
}

EventLoop::~EventLoop() { Stop(); }

void EventLoop::Stop() {
  asio_->io.stop();
  if (asio_->thread.joinable()) asio_->thread.join();
  asio_->acceptor.reset();
}

void EventLoop::Post(Task task) { asio::post(asio_->io, std::move(task)); }

void EventLoop::PostAfter(absl::Duration delay, Task task) {
  auto timer = std::make_shared<asio::steady_timer>(asio_->io, ToChrono(delay));
  timer->async_wait([timer, task = std::move(task)](error_code) { task(); });
}

void EventLoop::Dial(const Address& address, absl::Duration timeout, OnSocket done) {
  Post([=, this, done = std::move(done)] {
    std::make_shared<Dialer>(asio_->io, done)->Start(address, timeout);
  });
}

absl::StatusOr<Address> EventLoop::Listen(const Address& address,
                                          const std::function<absl::Status(const std::string&)>& allow,
                                          OnSocket accepted) {
  try {
    const auto found = tcp::resolver(asio_->io).resolve(address.host, std::to_string(address.port),
                                                        tcp::resolver::numeric_service);
    HEADRACE_RETURN_IF_ERROR(allow(found.begin()->endpoint().address().to_string()));
    tcp::acceptor& acceptor = asio_->acceptor.emplace(asio_->io, found.begin()->endpoint());
    acceptor.non_blocking(true);
    fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
    const tcp::endpoint bound = acceptor.local_endpoint();
    asio_->accepted = std::move(accepted);
    Post([this] { asio_->Accept(*this); });
    return Address{.host = bound.address().to_string(), .port = bound.port()};
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError("cannot listen on " + address.ToString() + ": " + error.code().message());
  }
}

void EventLoop::StopListening() {
  Post([this] { asio_->acceptor.reset(); });
}

absl::StatusOr<std::unique_ptr<Transport>> EventLoop::Adopt(int fd) {
  Descriptor descriptor(asio_->io);
  error_code error;
  descriptor.assign(fd, error);  // NOLINT(bugprone-unused-return-value)
  if (error) {
    close(fd);
    return absl::UnavailableError(error.message());
  }
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  Tune(fd);
  return std::make_unique<Socket>(std::move(descriptor));
}

}  // namespace headrace::wire
