// The client's connections: dialling, the handshake, heartbeats and redialling.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/backoff.h"
#include "client/server_choice.h"
#include "headrace/client.h"
#include "wire/address.h"
#include "wire/channel.h"
#include "wire/event_loop.h"
#include "wire/frame_writer.h"
#include "wire/tls.h"

namespace headrace::client {

// Keeps a fixed number of connections, called links, to one server. Each has a Slot, and its index names it
// to the owner. A slot goes through these states:
//
//   kDown        No connection. Kick dials as soon as the owner needs the server.
//   kDialling    Resolving and connecting.
//   kGreeting    Connected, and waiting for the server's Welcome to our Hello.
//   kReady       Carries the owner's frames.
//   kBackingOff  Follows a failure in any of the three states above. A timer then sets kDown.
//
// The pool has no lock of its own. Callers hold the owner's lock, except for Join. The pool's event loops
// take that lock with Owner::Exclusively, so it is held in every other call to the owner.
class LinkPool {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Runs `step` with the owner's lock held.
    virtual void Exclusively(const std::function<void()>& step) = 0;

    // Whether lost connections should be dialled again now.
    virtual bool NeedsServer() const = 0;
    // Whether streams are open. They would fail if the client moved to another server.
    virtual bool HasStreams() const = 0;
    virtual bool HasOutput(int link) const = 0;
    virtual void Pull(int link, wire::FrameWriter& writer) = 0;
    virtual void OnWelcome(int link, const pb::Welcome& welcome) = 0;
    virtual void OnFrame(const pb::Frame& frame) = 0;
    virtual void OnLinkLost(int link) = 0;
    // Redialling is pointless, or has gone on for too long.
    virtual void OnUnreachable(const absl::Status& cause) = 0;
  };

  struct Route {
    wire::Address address;
    std::shared_ptr<const wire::TlsContext> tls;  // May be null.
  };

  // `routes` is not empty.
  LinkPool(const ClientOptions& options, std::vector<Route> routes, Owner& owner);
  ~LinkPool();

  // Dials the slots that are down, and wakes one idle connection if the owner has output for it.
  void Kick();
  // An idle connection that the owner has output for, or null. The caller must call its Wake or WriteHere.
  std::shared_ptr<wire::Channel> TakeLinkToWrite();
  // Sends heartbeats for `streams`, and drops connections on which the server is silent.
  void Tick(absl::Time now, const std::vector<uint64_t>& streams);
  // The longest that may pass between ticks.
  absl::Duration tick_period() const { return lease_ / 4; }
  bool connected() const { return AnyIs(Slot::State::kReady); }
  uint64_t reconnects() const { return reconnects_; }

  wire::EventLoop& timer_loop() { return *loops_.front(); }

  // Has each connection pull once more and close. Then call Join, outside Exclusively.
  void Close();
  void Join();

 private:
  class Link;
  struct Slot {
    enum class State { kDown, kDialling, kGreeting, kReady, kBackingOff };
    State state = State::kDown;
    size_t route = 0;
    std::shared_ptr<Link> link;
    bool turned_down = false;  // We are closing it, because it has reached the wrong server.
    bool idle = false;         // Its last pull found nothing to send, so it needs a Wake.
    bool was_ready = false;
    std::vector<pb::Frame> own_frames;  // Hello and heartbeats.
    Backoff backoff{absl::Milliseconds(5), absl::Seconds(1)};
  };

  wire::EventLoop& LoopOf(int index) { return *loops_[index % loops_.size()]; }
  bool AnyIs(Slot::State state) const;
  // The timeout for connecting to one address, and again for the handshake.
  absl::Duration DialTimeout() const;
  void Dial(int index);
  void OnDialled(int index, const absl::StatusOr<int>& fd);
  absl::Status OnFrame(int index, const pb::Frame& frame);
  void Pull(int index, wire::FrameWriter& writer);
  void OnDown(int index, const absl::Status& cause);
  void GiveUp(const absl::Status& cause);

  const ClientOptions& options_;
  const std::vector<Route> routes_;
  ServerChoice choice_;
  Owner& owner_;
  const std::string client_id_;
  std::vector<std::unique_ptr<wire::EventLoop>> loops_;
  std::vector<Slot> slots_;
  size_t last_kicked_ = 0;
  bool closed_ = false;
  bool ever_ready_ = false;
  uint64_t reconnects_ = 0;
  absl::Duration lease_ = absl::Seconds(30);
  absl::Time next_heartbeat_ = absl::InfinitePast();
  // When Tick first found the server needed and no connection ready. InfiniteFuture if that is not so.
  absl::Time down_since_ = absl::InfiniteFuture();
  absl::Time last_lost_ = absl::InfinitePast();
  absl::Status last_error_;
};

}  // namespace headrace::client
