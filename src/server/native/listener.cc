#include "server/native/listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "sink/errors.h"

namespace headrace::server {

void Listener::StartThreads() {
  while (std::ssize(loops_) < context_.options.io_threads) {
    loops_.push_back(std::make_unique<wire::EventLoop>(absl::StrCat("hr-receive-", loops_.size())));
  }
}

absl::Status Listener::Listen(const std::string& address) {
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address wanted, wire::Address::Parse(address));
  StartThreads();
  const auto allow = [this](const std::string& host) { return sessions_.gate().CheckListening(host); };
  const auto accepted = [this](const absl::StatusOr<int>& fd) {
    if (!fd.ok())
      return context_.Log(LogLevel::kWarning, "cannot accept a connection: " + MessageOf(fd.status()));
    const Context::Lock lock(context_);
    Adopt(*fd, /*local=*/false);
  };
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address bound, loops_.front()->Listen(wanted, allow, accepted));
  address_ = bound.ToString();
  return absl::OkStatus();
}

absl::StatusOr<int> Listener::ConnectLocally() {
  StartThreads();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::UnavailableError("cannot make a local socket: " + std::generic_category().message(errno));
  }
  Adopt(ends[0], /*local=*/true);
  return ends[1];
}

void Listener::Adopt(int fd, bool local) {
  if (is_closed_) {
    close(fd);
    return;
  }
  const auto on_closed = [this](Connection& closed) {
    connections_.erase(&closed);
    context_.NoteChange();
  };
  const auto connection =
      std::make_shared<Connection>(sessions_, *loops_[next_loop_++ % loops_.size()], local, on_closed);
  connections_.emplace(connection.get(), connection);
  connection->Start(fd, local ? nullptr : sessions_.gate().tls());
  if (const int limit = context_.options.max_connections; std::cmp_greater(connections_.size(), limit)) {
    connection->Close(absl::UnavailableError(
        absl::StrCat("the server is at its limit of ", limit, " connections (max_connections)")));
  }
}

void Listener::Expire(absl::Time now) {
  for (const auto& [key, connection] : connections_) connection->Expire(now);
  sessions_.Expire(now);
}

void Listener::Close() {
  if (!std::exchange(is_closed_, true) && !loops_.empty()) loops_.front()->StopListening();
  for (const auto& [key, connection] : connections_) connection->Close(sink::ServerStopping());
}

}  // namespace headrace::server
