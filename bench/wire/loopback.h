// Blocking TCP on 127.0.0.1, and a proxy that makes it look like a longer wire.
#pragma once

#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/time/time.h>

namespace headrace::bench {

class Listener {
 public:
  Listener();
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  std::string address() const;
  // Negative once Stop was called.
  int Accept() const;
  void Stop() const;

 private:
  int fd_;
};

int Dial(const std::string& address);
// Returns early if the peer has gone.
void SendAll(int fd, std::string_view bytes);

// Delays every byte in each direction, without limiting the rate. Destroy it after its clients.
class DelayProxy {
 public:
  DelayProxy(const std::string& target, absl::Duration one_way);
  ~DelayProxy();

  std::string address() const { return listener_.address(); }

 private:
  Listener listener_;
  std::vector<int> sockets_;
  std::vector<std::jthread> relays_;
  std::jthread acceptor_;
};

}  // namespace headrace::bench
