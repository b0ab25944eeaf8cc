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
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/status.h"
#include "base/thread.h"
#include "wire/socket_file.h"

namespace headrace::wire {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Local = asio::local::stream_protocol;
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

// Unset unless the socket is of TCP.
std::optional<tcp::endpoint> TcpPeerOf(int fd) {
  tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (getpeername(fd, peer.data(), &size) != 0) return std::nullopt;
  const int family = peer.data()->sa_family;
  return family == AF_INET || family == AF_INET6 ? std::optional(peer) : std::nullopt;
}

Address AddressOf(const tcp::endpoint& endpoint) {
  return {.host = endpoint.address().to_string(), .port = endpoint.port()};
}

std::string PeerAddressOf(int fd) {
  if (const std::optional<tcp::endpoint> peer = TcpPeerOf(fd)) return AddressOf(*peer).ToString();
  ucred process = {};
  socklen_t size = sizeof process;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &size) != 0 || process.uid == uid_t(-1)) return "";
  return "unix:pid=" + std::to_string(process.pid) + ",uid=" + std::to_string(process.uid);
}

void Tune(int fd) {
  const auto set = [fd](int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof value);
  };
  const std::optional<tcp::endpoint> peer = TcpPeerOf(fd);
  // Unlike TCP's, a Unix socket's buffer does not grow by itself. At the default size, the reader would be
  // woken for every 200 KB.
  if (!peer) return set(SOL_SOCKET, SO_SNDBUF, 1 << 20);
  set(IPPROTO_TCP, TCP_NODELAY, 1);  // Frames are gathered before they are written.
  // Limit the unsent bytes in the kernel: while they wait they fall out of the cache, and a message of the
  // head batch cannot get ahead of them. This does not limit the bytes in flight.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 << 10);
  if (!peer->address().is_loopback()) return;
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

// A Unix socket connects at once or not at all, and so needs no time limit.
void DialLocal(asio::io_context& io, const std::string& path, const EventLoop::OnSocket& done) {
  const auto socket = std::make_shared<Local::socket>(io);
  socket->async_connect(Local::endpoint(path), [socket, done](error_code error) {
    const int fd = error ? -1 : socket->release(error);
    error ? done(absl::UnavailableError(error.message())) : done(fd);
  });
}

class Socket final : public Transport {
 public:
  explicit Socket(Descriptor descriptor)
      : descriptor_(std::move(descriptor)), peer_address_(PeerAddressOf(descriptor_.native_handle())) {}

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

  Peer peer() const override { return {.address = peer_address_}; }

 private:
  void Wait(Descriptor::wait_type type, EventLoop::Task task) {
    descriptor_.async_wait(type, [task = std::move(task)](error_code error) {
      if (error != asio::error::operation_aborted) task();
    });
  }

  Descriptor descriptor_;
  const std::string peer_address_;
};

}  // namespace

struct EventLoop::Asio {
  void Accept(EventLoop& loop) {
    if (!acceptor) return;
    acceptor->async_wait(Descriptor::wait_read, [this, &loop](error_code error) {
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

  // These two throw as Asio does, and return the address as bound.
  absl::StatusOr<Address> ListenOnPort(const Address& address,
                                       const std::function<absl::Status(const std::string&)>& allow) {
    const auto found =
        tcp::resolver(io).resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service);
    HEADRACE_RETURN_IF_ERROR(allow(found.begin()->endpoint().address().to_string()));
    tcp::acceptor port(io, found.begin()->endpoint());
    Address bound = AddressOf(port.local_endpoint());
    acceptor.emplace(io, port.release());
    return bound;
  }

  absl::StatusOr<Address> ListenOnFile(const Address& address) {
    Local::acceptor socket(io, Local());
    auto file = SocketFile::Bind(socket.native_handle(), address.path);
    if (!file.ok()) return Annotate(file.status(), "cannot listen on " + address.ToString());
    socket.listen();
    socket_file = *std::move(file);
    acceptor.emplace(io, socket.release());
    return address;
  }

  void StopListening() {
    socket_file.reset();
    acceptor.reset();
  }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::optional<Descriptor> acceptor;
  std::unique_ptr<SocketFile> socket_file;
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
  asio_->StopListening();
}

void EventLoop::Post(Task task) { asio::post(asio_->io, std::move(task)); }

void EventLoop::PostAfter(absl::Duration delay, Task task) {
  auto timer = std::make_shared<asio::steady_timer>(asio_->io, ToChrono(delay));
  timer->async_wait([timer, task = std::move(task)](error_code) { task(); });
}

void EventLoop::Dial(const Address& address, absl::Duration timeout, OnSocket done) {
  Post([=, this, done = std::move(done)] {
    if (!address.path.empty()) return DialLocal(asio_->io, address.path, done);
    std::make_shared<Dialer>(asio_->io, done)->Start(address, timeout);
  });
}

absl::StatusOr<Address> EventLoop::Listen(const Address& address,
                                          const std::function<absl::Status(const std::string&)>& allow,
                                          OnSocket accepted) {
  try {
    HEADRACE_ASSIGN_OR_RETURN(Address bound, address.path.empty() ? asio_->ListenOnPort(address, allow)
                                                                  : asio_->ListenOnFile(address));
    asio_->acceptor->non_blocking(true);
    fcntl(asio_->acceptor->native_handle(), F_SETFD, FD_CLOEXEC);
    asio_->accepted = std::move(accepted);
    Post([this] { asio_->Accept(*this); });
    return bound;
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError("cannot listen on " + address.ToString() + ": " + error.code().message());
  }
}

void EventLoop::StopListening() {
  Post([this] { asio_->StopListening(); });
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
