// TLS 1.2 and 1.3, through OpenSSL.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "wire/event_loop.h"

struct ssl_ctx_st;

namespace headrace::wire {

// The certificates of one side. Thread-safe.
class TlsContext {
 public:
  // Names of PEM files. A server with `authorities` demands client certificates; a client without them trusts
  // the system's.
  struct Files {
    std::string certificate;
    std::string key;
    std::string authorities;
  };

  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForServer(const Files& files);
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForClient(const Files& files,
                                                                     const std::string& server_name);

  // On a server: whether a client that an earlier context has admitted would get in now.
  absl::Status Verify(const Peer& client) const;

  // A transport that encrypts over `socket`. The handshake happens during its first reads and writes.
  absl::StatusOr<std::unique_ptr<Transport>> Wrap(EventLoop& loop, std::unique_ptr<Transport> socket) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string server_name_;  // Empty on a server.
};

}  // namespace headrace::wire
