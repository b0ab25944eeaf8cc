#include "loopback.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "workload.h"

namespace headrace::bench {
namespace {

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

void NoDelay(int fd) {
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

// Reads on this thread, and writes each piece on another when it is due.
void Relay(int from, int to, std::chrono::nanoseconds delay) {
  constexpr size_t kPieceBytes = size_t{256} << 10;
  struct Piece {
    std::unique_ptr<char[]> bytes;
    ssize_t size = 0;
    std::chrono::steady_clock::time_point due;
  };
  std::mutex mutex;
  std::condition_variable queued;
  std::deque<Piece> pieces;
  std::vector<std::unique_ptr<char[]>> spare;

  const std::jthread writer([&] {
    for (std::unique_lock lock(mutex);; lock.lock()) {
      queued.wait(lock, [&] { return !pieces.empty(); });
      Piece& piece = pieces.front();
      lock.unlock();
      std::this_thread::sleep_until(piece.due);
      if (piece.size <= 0) break;
      SendAll(to, {piece.bytes.get(), static_cast<size_t>(piece.size)});
      const std::lock_guard done(mutex);
      spare.push_back(std::move(piece.bytes));
      pieces.pop_front();
    }
    shutdown(to, SHUT_WR);
  });

  std::unique_ptr<char[]> buffer;
  for (ssize_t size = 1; size > 0; queued.notify_one()) {
    if (buffer == nullptr) buffer = std::make_unique_for_overwrite<char[]>(kPieceBytes);
    size = recv(from, buffer.get(), kPieceBytes, 0);
    const std::lock_guard lock(mutex);
    pieces.push_back({std::exchange(buffer, nullptr), size, std::chrono::steady_clock::now() + delay});
    if (spare.empty()) continue;
    buffer = std::move(spare.back());
    spare.pop_back();
  }
}

}  // namespace

Listener::Listener() : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
  const sockaddr_in any_port = Loopback(0);
  Require(
      bind(fd_, reinterpret_cast<const sockaddr*>(&any_port), sizeof any_port) == 0 && listen(fd_, 64) == 0,
      "cannot listen on loopback");
}

Listener::~Listener() { close(fd_); }

std::string Listener::address() const {
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  getsockname(fd_, reinterpret_cast<sockaddr*>(&bound), &size);
  return "127.0.0.1:" + std::to_string(ntohs(bound.sin_port));
}

int Listener::Accept() const { return accept(fd_, nullptr, nullptr); }

void Listener::Stop() const { shutdown(fd_, SHUT_RDWR); }

int Dial(const std::string& address) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in target = Loopback(std::stoi(address.substr(address.rfind(':') + 1)));
  Require(connect(fd, reinterpret_cast<const sockaddr*>(&target), sizeof target) == 0,
          "cannot connect to " + address);
  return fd;
}

void SendAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent <= 0) return;
    bytes.remove_prefix(sent);
  }
}

DelayProxy::DelayProxy(const std::string& target, absl::Duration one_way)
    : acceptor_([this, target, delay = absl::ToChronoNanoseconds(one_way)] {
        for (int near = 0; (near = listener_.Accept()) >= 0;) {
          const int far = Dial(target);
          for (int fd : {near, far}) {
            NoDelay(fd);
            sockets_.push_back(fd);
          }
          relays_.emplace_back(Relay, near, far, delay);
          relays_.emplace_back(Relay, far, near, delay);
        }
      }) {}

DelayProxy::~DelayProxy() {
  listener_.Stop();
  acceptor_.join();
  relays_.clear();
  for (int fd : sockets_) close(fd);
}

}  // namespace headrace::bench
