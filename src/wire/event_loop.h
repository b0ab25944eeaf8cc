// A thread that waits for sockets and timers. It hides Asio, which is slow to compile, from its users.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "wire/address.h"
#include "wire/transport.h"

namespace headrace::wire {

// Owns one thread, which runs from the constructor until Stop. Tasks, timers and socket callbacks all run on
// it, one at a time, so they must not block. Tasks given to Post run in that order. A timer cannot be
// cancelled, so its task must check whether it is still wanted.
class EventLoop {
 public:
  using Task = std::function<void()>;
  // Gets a connected socket, which it then owns.
  using OnSocket = std::function<void(absl::StatusOr<int>)>;

  explicit EventLoop(const std::string& name);
  ~EventLoop();

  // These two may be called from any thread.
  void Post(Task task);
  void PostAfter(absl::Duration delay, Task task);

  // Makes a transport of a connected socket. Takes ownership of `fd`, even if it fails.
  absl::StatusOr<std::unique_ptr<Transport>> Adopt(int fd);
  // Resolves and connects. `done` runs on the loop's thread.
  void Dial(const Address& address, absl::Duration timeout, OnSocket done);

  // Accepts connections until StopListening, and returns the address as bound. Call it at most once per loop.
  // Before it binds a TCP port, it passes the numeric host to `allow`, which may refuse it.
  absl::StatusOr<Address> Listen(const Address& address,
                                 const std::function<absl::Status(const std::string&)>& allow,
                                 OnSocket accepted);
  void StopListening();

  // Joins the thread. Tasks that have not run never will. Do not call it on the loop's own thread.
  void Stop();

 private:
  struct Asio;
  std::unique_ptr<Asio> asio_;
};

}  // namespace headrace::wire
