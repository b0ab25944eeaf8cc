#include "client/link_pool.h"

#include <unistd.h>

#include <algorithm>
#include <latch>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "wire/convert.h"
#include "wire/logger.h"

namespace headrace::client {
namespace {

// With several addresses, the longest that DialTimeout gives to one.
constexpr absl::Duration kMaxDialTimeout = absl::Seconds(5);
// How long a client with open streams keeps redialling the address that it has lost, before it tries the
// next. The streams can resume only on the server that has them.
constexpr absl::Duration kFailoverDelay = absl::Seconds(1);

}  // namespace

class LinkPool::Link final : public wire::Channel {
 public:
  Link(LinkPool& pool, int index) : Channel(pool.LoopOf(index)), pool_(pool), index_(index) {}

 private:
  absl::StatusOr<char*> OnControl(const pb::Frame&, size_t payload_bytes) override {
    if (payload_bytes > 0) return absl::InvalidArgumentError("the server sent a frame with a payload");
    return nullptr;
  }

  absl::Status OnFrame(pb::Frame& frame) override {
    absl::Status status;
    pool_.owner_.Exclusively([&] { status = pool_.OnFrame(index_, frame); });
    return status;
  }

  void Pull(wire::FrameWriter& writer) override {
    pool_.owner_.Exclusively([&] { pool_.Pull(index_, writer); });
  }

  void OnClosing(const absl::Status& cause, wire::FrameWriter&) override {
    pool_.owner_.Exclusively([&] { pool_.OnDown(index_, cause); });
  }

  LinkPool& pool_;
  const int index_;
};

LinkPool::LinkPool(const ClientOptions& options, std::vector<Route> routes, Owner& owner)
    : options_(options),
      routes_(std::move(routes)),
      choice_(routes_.size(), RandomNumber() >> 1),  // Its lowest bit is always set.
      owner_(owner),
      client_id_(RandomId()),
      slots_(options.connections) {
  const int threads = options.io_threads > 0 ? options.io_threads : CoreCount();
  for (int i = 0; i < std::min(threads, options.connections); ++i) {
    loops_.push_back(std::make_unique<wire::EventLoop>(absl::StrCat("hr-send-", i)));
  }
}

LinkPool::~LinkPool() = default;

bool LinkPool::AnyIs(Slot::State state) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) { return slot.state == state; });
}

void LinkPool::Kick() {
  if (closed_) return;
  if (AnyIs(Slot::State::kDown) && owner_.NeedsServer()) {
    for (int index = 0; index < options_.connections; ++index) {
      if (slots_[index].state == Slot::State::kDown) Dial(index);
    }
  }
  if (const std::shared_ptr<wire::Channel> link = TakeLinkToWrite()) link->Wake();
}

std::shared_ptr<wire::Channel> LinkPool::TakeLinkToWrite() {
  for (size_t step = 1; step <= slots_.size(); ++step) {
    const size_t index = (last_kicked_ + step) % slots_.size();
    Slot& slot = slots_[index];
    if (!slot.idle || !owner_.HasOutput(static_cast<int>(index))) continue;
    last_kicked_ = index;
    slot.idle = false;
    return slot.link;
  }
  return nullptr;
}

absl::Duration LinkPool::DialTimeout() const {
  if (routes_.size() == 1) return options_.connect_timeout;
  // Split the timeout, so that a server which never answers leaves time to try the others.
  return std::min(options_.connect_timeout / (std::ssize(routes_) + 1), kMaxDialTimeout);
}

void LinkPool::Dial(int index) {
  slots_[index].state = Slot::State::kDialling;
  slots_[index].route = choice_.next();
  auto done = [this, index](const absl::StatusOr<int>& fd) {
    owner_.Exclusively([&] { OnDialled(index, fd); });
  };
  if (options_.connector) {
    LoopOf(index).Post([this, done] { done(CatchExceptions("the connector", options_.connector)); });
  } else {
    LoopOf(index).Dial(routes_[choice_.next()].address, DialTimeout(), done);
  }
}

void LinkPool::OnDialled(int index, const absl::StatusOr<int>& fd) {
  if (!fd.ok()) return OnDown(index, fd.status());
  if (closed_) {
    close(*fd);
    return;
  }
  Slot& slot = slots_[index];
  slot.state = Slot::State::kGreeting;
  pb::Hello& hello = *slot.own_frames.emplace_back().mutable_hello();
  hello.set_min_version(wire::kOldestVersion);
  hello.set_max_version(wire::kVersion);
  hello.set_client_id(client_id_);
  hello.set_token(options_.token);
  slot.link = std::make_shared<Link>(*this, index);
  slot.link->Start(*fd, routes_[slot.route].tls);
}

absl::Status LinkPool::OnFrame(int index, const pb::Frame& frame) {
  if (frame.has_goodbye()) return wire::FromWire(frame.goodbye());
  Slot& slot = slots_[index];
  if (slot.state == Slot::State::kReady) {
    owner_.OnFrame(frame);
    return absl::OkStatus();
  }
  const pb::Welcome& welcome = frame.welcome();
  if (welcome.version() < wire::kOldestVersion || welcome.version() > wire::kVersion ||
      welcome.max_message_bytes() < 1024 || welcome.lease_ms() == 0) {
    return absl::InvalidArgumentError(absl::StrCat("the server's handshake is not that of wire versions ",
                                                   wire::kOldestVersion, " to ", wire::kVersion));
  }
  const ServerChoice::Verdict verdict = choice_.OnWelcome(slot.route, welcome.server(), welcome.session(),
                                                          AnyIs(Slot::State::kReady), owner_.HasStreams());
  if (verdict != ServerChoice::Verdict::kKeep) {
    slot.turned_down = true;
    if (verdict == ServerChoice::Verdict::kSearch) slot.backoff.Reset();
    return absl::UnavailableError("another server has answered in its place");
  }
  slot.state = Slot::State::kReady;
  slot.backoff.Reset();
  if (std::exchange(slot.was_ready, true)) ++reconnects_;
  ever_ready_ = true;
  down_since_ = absl::InfiniteFuture();
  lease_ = absl::Milliseconds(welcome.lease_ms());
  owner_.OnWelcome(index, welcome);
  return absl::OkStatus();
}

void LinkPool::Pull(int index, wire::FrameWriter& writer) {
  Slot& slot = slots_[index];
  for (const pb::Frame& frame : std::exchange(slot.own_frames, {})) writer.Add(frame);
  if (slot.state != Slot::State::kReady) return;
  owner_.Pull(index, writer);
  // A connection with bytes queued is not idle: it pulls again by itself once it has written them.
  slot.idle = writer.queued_bytes() == 0;
}

void LinkPool::OnDown(int index, const absl::Status& cause) {
  Slot& slot = slots_[index];
  const bool was_ready = slot.state == Slot::State::kReady;
  slot.state = Slot::State::kBackingOff;
  slot.link = nullptr;
  slot.idle = false;
  slot.own_frames.clear();
  if (closed_) return;
  last_error_ = cause;
  if (was_ready) {
    wire::Log(options_.log, LogLevel::kInfo, "lost a connection to the server: " + MessageOf(cause));
    owner_.OnLinkLost(index);
    last_lost_ = SteadyNow();
  }

  const bool delays_failover =
      routes_.size() > 1 && owner_.HasStreams() && SteadyNow() - last_lost_ < kFailoverDelay;
  const bool was_turned_down = std::exchange(slot.turned_down, false);
  if (!was_turned_down && !was_ready && !delays_failover && !AnyIs(Slot::State::kReady)) {
    choice_.OnFailure(slot.route);
    if (!choice_.tried_all()) slot.backoff.Reset();
  }

  // DataLoss is a bad checksum, which a new connection may not have.
  const bool is_transient = absl::IsUnavailable(cause) || absl::IsDataLoss(cause);
  const bool alone =
      !AnyIs(Slot::State::kReady) && !AnyIs(Slot::State::kGreeting) && !AnyIs(Slot::State::kDialling);
  // A handshake that fails is no reason to end loads that other connections, or other servers, can carry.
  const bool fatal = !is_transient && (was_ready || (!AnyIs(Slot::State::kReady) && choice_.tried_all()));
  if (fatal || (!ever_ready_ && alone && choice_.tried_all())) GiveUp(cause);

  // The first try after a success is made at once.
  const bool is_first_try = !slot.backoff.has_failed();
  const absl::Duration pause = slot.backoff.Next();
  LoopOf(index).PostAfter(is_first_try ? absl::ZeroDuration() : pause, [this, index] {
    owner_.Exclusively([&] { slots_[index].state = Slot::State::kDown; });
  });
}

void LinkPool::GiveUp(const absl::Status& cause) {
  choice_.StartOver();
  down_since_ = absl::InfiniteFuture();
  std::string server;
  if (options_.connector) {
    server = "the server";
  } else if (routes_.size() == 1) {
    server = "the server at " + routes_[0].address.ToString();
  } else {
    server = (ever_ready_ ? "every server of " : "any server of ") + Printable(options_.address);
  }
  // InvalidArgument would tell the host that the load's data was refused, which is never the cause here.
  const absl::StatusCode code =
      absl::IsInvalidArgument(cause) ? absl::StatusCode::kFailedPrecondition : cause.code();
  owner_.OnUnreachable(
      {code, absl::StrCat(ever_ready_ ? "lost " : "cannot connect to ", server, ": ", MessageOf(cause))});
}

void LinkPool::Tick(absl::Time now, const std::vector<uint64_t>& streams) {
  // The second test catches a heartbeat that was scheduled under a longer lease.
  const bool beat = now >= next_heartbeat_ || next_heartbeat_ > now + lease_ / 8;
  if (beat) next_heartbeat_ = now + lease_ / 8;
  bool streams_named = false;
  for (Slot& slot : slots_) {
    if (slot.link == nullptr) continue;
    const bool ready = slot.state == Slot::State::kReady;
    const absl::Duration timeout = ready ? lease_ / 2 + tick_period() : DialTimeout();
    if (now - slot.link->last_heard() > timeout) {
      slot.link->Close(absl::UnavailableError("no answer for " + absl::FormatDuration(timeout)));
    } else if (ready && beat && slot.own_frames.empty()) {
      pb::Heartbeat& heartbeat = *slot.own_frames.emplace_back().mutable_heartbeat();
      // Naming the streams renews their leases. Name them on each connection up to the first that the server
      // has recently answered on, since a silent one may be dead.
      if (!streams_named) heartbeat.mutable_streams()->Add(streams.begin(), streams.end());
      streams_named |= now - slot.link->last_heard() <= tick_period();
      slot.link->Wake();
    }
  }

  if (AnyIs(Slot::State::kReady) || !owner_.NeedsServer()) {
    down_since_ = absl::InfiniteFuture();
    return;
  }
  down_since_ = std::min(down_since_, now);
  if (now - down_since_ < options_.connect_timeout) return;
  GiveUp(absl::UnavailableError(absl::StrCat(last_error_.ok() ? "no answer" : MessageOf(last_error_),
                                             " (tried for ", absl::FormatDuration(options_.connect_timeout),
                                             ")")));
}

void LinkPool::Close() {
  closed_ = true;
  for (Slot& slot : slots_) {
    if (slot.link != nullptr) slot.link->Close(absl::CancelledError("the client was closed"));
  }
}

void LinkPool::Join() {
  // Tasks run in order, so after this one every connection has closed.
  std::latch closed(static_cast<std::ptrdiff_t>(loops_.size()));
  for (const auto& loop : loops_) loop->Post([&] { closed.count_down(); });
  closed.wait();
  for (const auto& loop : loops_) loop->Stop();
}

}  // namespace headrace::client
