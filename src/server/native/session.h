// One client, as the server knows it: its connections, its loads, and the answers that it may have missed.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "headrace.pb.h"
#include "server/native/gate.h"
#include "server/native/load_window.h"

namespace headrace::server {

// Called with the server's lock held.
//
// A message is acknowledged on the connection that brought it. Every other frame about a stream is safe to
// repeat, and is sent again whenever a connection may have lost it.
//
// A stream is in `loads_` while it runs. It then moves to `answers_`, where it stays until the client has not
// named it for a lease.
class Session {
 public:
  // Without a `user`, the client is in the server's own process, and may do anything.
  Session(Core& core, std::shared_ptr<const Gate> gate, std::optional<std::string> user);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Random, and never zero.
  uint64_t id() const { return id_; }
  // What its latest connection has shown, to be checked again when the gate's rules change.
  void NoteCredentials(Visitor visitor, std::string token);
  LoadWindow& small_loads() { return small_loads_; }

  void Attach(Outlet& connection);
  void Detach(Outlet& connection);
  const std::vector<Outlet*>& connections() const { return connections_; }

  // Any frame but Hello, Data and SmallLoad.
  absl::Status OnFrame(Outlet& from, const pb::Frame& frame);
  // Renews the load's lease. If there is no such load, tells the client why, and returns null.
  std::shared_ptr<Load> Hear(Outlet& from, uint64_t id);
  // Unset if the stream has ended.
  std::optional<Credit> CreditOf(uint64_t id) const;

  void RenewAll();
  // Ends what has outlived its lease. Returns whether anything is left of the session.
  bool Expire(absl::Time now);

 private:
  struct OpenStream {
    std::shared_ptr<Load> load;
    absl::Time last_heard;
  };
  struct Answer {
    pb::Ended ended;
    absl::Time last_heard;
  };

  // Each counts a refusal. The second also sets the spec's requester, and what is denied.
  absl::Status Authorize(const std::string& table);
  absl::Status AuthorizeLoad(LoadSpec& spec);
  absl::Status CheckStillAdmitted();
  // Tells the client where the stream stands.
  void Announce(uint64_t id);
  void SendCredit(uint64_t id);
  void OnEnded(uint64_t id, const sink::Ending& ending);
  void Open(const Outlet& from, uint64_t id, const pb::Open& open);
  absl::Status Ask(Outlet& from, const pb::Frame& frame);
  // For a FINALIZE whose stream this server does not have, as after a restart.
  absl::Status FindOutcome(Outlet& from, const pb::Frame& frame);
  void Send(const pb::Frame& frame);
  bool Knows(uint64_t id) const { return loads_.contains(id) || answers_.contains(id); }
  void Renew(uint64_t id);

  Core& core_;
  const std::shared_ptr<const Gate> gate_;
  const std::optional<std::string> user_;
  Visitor visitor_;
  std::string token_;
  const uint64_t id_;
  LoadWindow small_loads_{core_, id_, [this](LoadSpec& spec) { return AuthorizeLoad(spec); }};
  std::vector<Outlet*> connections_;      // The last is the one heard from last.
  std::map<uint64_t, OpenStream> loads_;  // Until their clients are told how they ended.
  std::map<uint64_t, Answer> answers_;
};

// All the clients of a server. Called with the server's lock held.
class Sessions {
 public:
  Sessions(Core& core, std::shared_ptr<const Gate> gate);

  // Fails for a new client once the server is stopping, so that it can turn to another.
  absl::StatusOr<Session*> FindOrAdd(const std::optional<std::string>& user, const std::string& client_id);
  void Expire(absl::Time now);

  Core& core() { return core_; }
  const Gate& gate() const { return *gate_; }
  // A random id, by which a client tells apart the servers behind one address, and notices a restart.
  uint64_t server_id() const { return server_id_; }

 private:
  Core& core_;
  const std::shared_ptr<const Gate> gate_;
  const uint64_t server_id_;
  // Keyed by user as well as client id, so that only its owner can resume a stream.
  std::map<std::pair<std::optional<std::string>, std::string>, Session> sessions_;
};

}  // namespace headrace::server
