// Enforces Access, for the server and for any front end beside it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "headrace/server.h"
#include "wire/transport.h"

namespace headrace::wire {
class TlsContext;
}  // namespace headrace::wire

namespace headrace::server {

// A connected client, as the gate has seen it.
struct Visitor {
  wire::Peer peer;
  // That of the rules which last admitted it. Zero: none has.
  uint64_t generation = 0;
};

// Thread-safe. Its rules are immutable, and Replace swaps them for the next *generation*. The hooks run on
// the caller's thread, with no lock of the gate held.
class Gate {
 public:
  static absl::StatusOr<std::shared_ptr<Gate>> Make(const Access& access);
  // As Server::SetAccess.
  absl::Status Replace(const Access& access);

  // Refuses an address beyond loopback if anyone could connect to it. `host` is numeric, as bound.
  absl::Status CheckListening(const std::string& host) const;

  // Null without TLS.
  std::shared_ptr<const wire::TlsContext> tls() const;
  bool wants_token() const;
  bool limits_users() const;  // Whether any of the Authorize calls can fail.

  // Returns the user. On a server without tokens, that is the name in the client's certificate.
  absl::StatusOr<std::string> Authenticate(Visitor& visitor, const std::string& token,
                                           const std::string& claimed_user = "") const;
  // Whether the rules are still those that admitted the visitor.
  bool IsCurrent(const Visitor& visitor) const;

  // The errors of these three are DeniedErrors.
  absl::Status Authorize(const std::string& user, const std::string& table) const;
  // For a load whose requester is set. Sets `denied`, and turns off the options that it names.
  absl::Status AuthorizeOperations(LoadSpec& spec) const;
  // For committing or aborting what a Lookup in `table` has found.
  absl::Status AuthorizeEnding(const Requester& requester, const std::string& table,
                               const LoadState& found) const;

  // Whether Ingest::ListLoads shows the load. The cause of a failure may quote its rows.
  bool MaySee(const Requester& requester, const LoadActivity& load) const;

 private:
  struct Rules;

  static absl::StatusOr<std::shared_ptr<Rules>> RulesOf(const Access& access);
  std::shared_ptr<const Rules> rules() const;

  mutable Mutex mutex_;
  std::shared_ptr<const Rules> rules_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::server
