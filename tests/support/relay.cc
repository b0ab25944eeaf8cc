#include "support/relay.h"

#include <sys/socket.h>
#include <unistd.h>

#include "support/raw_peer.h"

namespace headrace::test {

CuttingRelay::CuttingRelay(const std::string& server, size_t bytes_up, size_t bytes_down)
    : server_(Dial(server)) {
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends_), 0);
  up_ = std::thread([=, this] { Relay(ends_[1], server_, bytes_up); });
  down_ = std::thread([=, this] { Relay(server_, ends_[1], bytes_down); });
}

CuttingRelay::~CuttingRelay() {
  Cut();
  up_.join();
  down_.join();
  close(ends_[1]);
  close(server_);
}

void CuttingRelay::Cut() const {
  shutdown(ends_[1], SHUT_RDWR);
  shutdown(server_, SHUT_RDWR);
}

void CuttingRelay::Relay(int from, int to, size_t limit) const {
  char buffer[8192];
  while (limit > 0) {
    const ssize_t size = recv(from, buffer, std::min(limit, sizeof buffer), 0);
    if (size <= 0 || !SendAll(to, {buffer, static_cast<size_t>(size)})) break;
    limit -= size;
  }
  Cut();
}

RelayedRig::RelayedRig() {
  client_options.connector = [this]() -> absl::StatusOr<int> {
    const std::lock_guard lock(mutex_);
    if (unplugged_) return absl::UnavailableError("the cable is out");
    const auto [up, down] = limits();
    return relays_.emplace_back(std::make_unique<CuttingRelay>(server->address(), up, down))->client_end();
  };
}

RelayedRig::~RelayedRig() {
  client.reset();
  server.reset();
}

void RelayedRig::CutAll(bool stay_unplugged) {
  const std::lock_guard lock(mutex_);
  unplugged_ = stay_unplugged;
  relays_.clear();
}

}  // namespace headrace::test
