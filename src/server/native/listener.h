// Where clients come in: the listening socket, the threads that drive the sockets, and the open connections.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/native/connection.h"
#include "wire/event_loop.h"

namespace headrace::server {

// Callers hold the server's lock, except for address, JoinThreads and the destructor. Each new connection
// goes to the next event loop in turn. The loops start with the first socket, so a server that only takes
// loads from its own process has none.
class Listener {
 public:
  Listener(Core& core, std::shared_ptr<const Gate> gate)
      : context_(core.context()), sessions_(core, std::move(gate)) {}

  // These two may throw if a thread cannot be started.
  absl::Status Listen(const std::string& address);
  // As Server::ConnectLocally.
  absl::StatusOr<int> ConnectLocally();

  // The address as bound, or empty before Listen. It needs no lock.
  const std::string& address() const { return address_; }
  size_t connections() const { return connections_.size(); }

  // Ends the connections, streams and sessions that have outlived their lease.
  void Expire(absl::Time now);
  // Stops listening, and closes every connection soon after.
  void Close();
  // Call this once no connection is left, and without the lock.
  void JoinThreads() {
    for (const auto& loop : loops_) loop->Stop();
  }

 private:
  void StartThreads();
  void Adopt(int fd, bool local);

  Context& context_;
  Sessions sessions_;
  std::string address_;
  std::map<Connection*, std::shared_ptr<Connection>> connections_;
  bool is_closed_ = false;
  size_t next_loop_ = 0;
  std::vector<std::unique_ptr<wire::EventLoop>> loops_;
};

}  // namespace headrace::server
