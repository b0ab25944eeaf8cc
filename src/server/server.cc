#include "headrace/server.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "base/thread.h"
#include "server/engine.h"

namespace headrace {
namespace {

// Checks the options, and fills in those that depend on the machine.
absl::Status Complete(ServerOptions& options) {
  const auto wrong = [](const char* rule) {
    return absl::InvalidArgumentError(std::string("ServerOptions: ") + rule);
  };
  for (int threads : {options.io_threads, options.tasks_per_load, options.scan_threads}) {
    if (threads < 0 || threads > 4096)
      return wrong("io_threads, tasks_per_load and scan_threads must be 0 to 4096");
  }
  if (std::min(options.lease, options.handshake_timeout) < absl::Milliseconds(10)) {
    return wrong("lease and handshake_timeout must be at least 10 ms");
  }
  if (options.batch_bytes == 0 || options.max_connections < 1 || options.max_streams < 1) {
    return wrong("batch_bytes, max_connections and max_streams must be positive");
  }
  if (options.io_threads == 0) options.io_threads = std::min(CoreCount(), 8);
  if (options.tasks_per_load == 0) options.tasks_per_load = CoreCount();
  if (options.scan_threads == 0) options.scan_threads = options.tasks_per_load + 2;
  return absl::OkStatus();
}

}  // namespace

Server::Server(std::shared_ptr<server::Engine> engine) : engine_(std::move(engine)) {}

Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Start(std::shared_ptr<Sink> sink, ServerOptions options) {
  if (sink == nullptr) return absl::InvalidArgumentError("the server needs a sink");
  HEADRACE_RETURN_IF_ERROR(Complete(options));
  return CatchExceptions("starting the server", [&]() -> absl::StatusOr<std::unique_ptr<Server>> {
    const Capabilities capabilities = sink->capabilities();
    HEADRACE_ASSIGN_OR_RETURN(const auto plan, server::MemoryPlan::Make(options, capabilities.memory_share));
    auto engine = std::make_shared<server::Engine>(std::move(sink), capabilities, std::move(options), plan);
    HEADRACE_RETURN_IF_ERROR(engine->Start());
    return std::unique_ptr<Server>(new Server(std::move(engine)));
  });
}

const std::string& Server::address() const { return engine_->address(); }

absl::StatusOr<int> Server::ConnectLocally() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::UnavailableError("cannot make a local socket: " + std::generic_category().message(errno));
  }
  // Unlike TCP's, this buffer does not grow by itself, and the default would wake the reader for every 200
  // KB.
  const int buffer_bytes = 1 << 20;
  setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  engine_->Adopt(ends[0]);
  return ends[1];
}

ServerStats Server::stats() const { return engine_->Stats(); }

absl::Status Server::Stop(absl::Duration grace) { return engine_->Stop(grace); }

}  // namespace headrace
