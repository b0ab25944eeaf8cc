// Which server a client's connections go to. No threads, clocks or I/O.
#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace::client {

// A stream lives in the memory of one server, so all connections must reach the same one, even through a
// balancer that deals them out. Servers are told apart by the id in their handshakes. The connections must
// also share one session. A late one lands in another if the client's token has passed to another user.
class ServerChoice {
 public:
  // How many times a client that has lost every connection redials a balancer to find its old server, before
  // it accepts another.
  static constexpr int kSearches = 24;

  enum class Verdict {
    kKeep,
    kSurplus,  // Other connections are in another session. Close this one, and dial again in due course.
    kSearch,   // Close it, and dial again at once.
  };

  ServerChoice(size_t addresses, size_t first) : addresses_(addresses), next_(first % addresses) {}

  // The address to dial.
  size_t next() const { return next_; }
  // Whether every address has failed since one last answered.
  bool tried_all() const { return failures_ >= addresses_; }
  void StartOver() { failures_ = 0; }

  // No handshake came from `address`, and no other connection is ready.
  void OnFailure(size_t address) {
    if (address != next_) return;
    next_ = (next_ + 1) % addresses_;
    ++failures_;
  }

  // `connected`: another connection is ready. `attached`: the last server holds loads of this client.
  Verdict OnWelcome(size_t address, uint64_t server, uint64_t session, bool connected, bool attached) {
    if (connected && (server != server_ || session != session_)) return Verdict::kSurplus;
    if (server != server_ && attached && address == home_ && searches_++ < kSearches) return Verdict::kSearch;
    server_ = server;
    session_ = session;
    home_ = next_ = address;
    failures_ = searches_ = 0;
    return Verdict::kKeep;
  }

 private:
  const size_t addresses_;
  size_t next_;
  size_t home_ = SIZE_MAX;  // Where `server_` answered.
  uint64_t server_ = 0;
  uint64_t session_ = 0;
  size_t failures_ = 0;
  int searches_ = 0;
};

}  // namespace headrace::client
