// HttpServer: accepts connections, spreads them over its threads, and ends them.
#include <unistd.h>

#include <list>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/text.h"
#include "headrace/http.h"
#include "http/routes.h"
#include "wire/tls.h"

namespace headrace {
namespace http {

class Listener {
 public:
  explicit Listener(std::unique_ptr<Service> service) : service_(std::move(service)) {}
  ~Listener() { Stop(absl::ZeroDuration()); }

  absl::Status Start();
  void Stop(absl::Duration grace);
  const std::string& address() const { return service_->address; }

 private:
  struct Guest {
    Reservation memory;  // Null if it is being turned away.
    std::shared_ptr<Fiber> fiber;
    std::unique_ptr<Connection> connection;
    std::optional<Step> serving;
  };

  // A thread and its connections, which only that thread touches.
  struct Lane {
    explicit Lane(const std::string& name) : loop(name) {}
    wire::EventLoop loop;
    const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>(loop);
    std::list<Guest> guests;
  };

  void Accept(int fd);
  absl::Status Seat(Lane& lane, int fd, Reservation memory);
  Step Serve(Lane& lane, std::list<Guest>::iterator guest);
  void Leave(bool admitted);
  void Tick(Lane& lane);
  template <typename Visit>
  void PostToGuests(Visit visit);

  const std::unique_ptr<Service> service_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  Mutex stop_mutex_;  // Before `mutex_`.
  Mutex mutex_;
  CondVar left_;
  size_t next_lane_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t guests_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status Listener::Start() {
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address wanted, wire::Address::Parse(service_->options.listen));
  service_->watchdog.Mark();
  for (int i = 0; i < service_->memory.threads; ++i) {
    Lane& lane = *lanes_.emplace_back(std::make_unique<Lane>(absl::StrCat("hr-http-", i)));
    lane.loop.Post([this, &lane] { Tick(lane); });
  }
  const auto allow = [this](const std::string& host) { return service_->gate.CheckListening(host); };
  const auto accepted = [this](const absl::StatusOr<int>& fd) {
    fd.ok() ? Accept(*fd) : service_->Warn("cannot accept an HTTP connection: " + MessageOf(fd.status()));
  };
  const MutexLock lock(mutex_);  // Keeps the first connection waiting for the address.
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address bound, lanes_.front()->loop.Listen(wanted, allow, accepted));
  service_->address = bound.ToString();
  return absl::OkStatus();
}

void Listener::Accept(int fd) {
  constexpr size_t kMaxTurnedAway = 32;
  std::atomic<uint64_t>& admitted = service_->counters.connections;
  const MutexLock lock(mutex_);
  Reservation memory;
  if (std::cmp_less(admitted.load(), service_->server.options().max_connections)) {
    const size_t bytes = Connection::MemoryFor(service_->gate.tls() != nullptr);
    memory = service_->connection_memory.TryReserve(bytes, {}).value_or(nullptr);
  }
  if (!memory) ++service_->counters.connections_refused;
  if (stopping_ || (!memory && guests_ - admitted >= kMaxTurnedAway)) {
    close(fd);
    return;
  }
  ++guests_;
  if (memory) ++admitted;
  Lane& lane = *lanes_[next_lane_++ % lanes_.size()];
  lane.loop.Post([this, &lane, fd, memory] {
    const absl::Status seated = CatchExceptions("a new connection", [&] { return Seat(lane, fd, memory); });
    if (seated.ok()) return;
    service_->Warn("cannot accept an HTTP connection: " + MessageOf(seated));
    Leave(memory != nullptr);
  });
}

absl::Status Listener::Seat(Lane& lane, int fd, Reservation memory) {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<wire::Transport> transport, lane.loop.Adopt(fd));
  if (const auto& tls = service_->gate.tls()) {
    HEADRACE_ASSIGN_OR_RETURN(transport, tls->Wrap(lane.loop, std::move(transport)));
  }
  const auto fiber = std::make_shared<Fiber>(lane.inbox);
  auto connection = std::make_unique<Connection>(*service_, fiber, std::move(transport), fd);
  lane.guests.push_front({std::move(memory), fiber, std::move(connection)});
  lane.guests.front().serving.emplace(Serve(lane, lane.guests.begin()));
  return absl::OkStatus();
}

Step Listener::Serve(Lane& lane, std::list<Guest>::iterator guest) {
  const bool admitted = guest->memory != nullptr;
  absl::Status ended;
  if (admitted) {
    ended = co_await guest->connection->Serve(Route);
  } else {
    ended = co_await guest->connection->TurnAway(
        absl::StrCat("busy, retry: the server is at its limit of ", service_->counters.connections.load(),
                     " HTTP connections, which follows from its memory and max_connections"));
  }
  guest->fiber->Finish();
  // Later, since this coroutine is part of the guest.
  lane.loop.Post([this, &lane, guest, admitted] {
    lane.guests.erase(guest);
    Leave(admitted);
  });
  co_return ended;
}

void Listener::Leave(bool admitted) {
  const MutexLock lock(mutex_);
  --guests_;
  if (admitted) --service_->counters.connections;
  left_.NotifyAll();
}

void Listener::Tick(Lane& lane) {
  const absl::Time now = SteadyNow();
  for (const Guest& guest : lane.guests) {
    guest.fiber->Expire(now);
    if (!guest.connection->CheckAwake().ok()) guest.connection->Drain();
  }
  service_->transactions.Expire(now);
  const HttpOptions& options = service_->options;
  lane.loop.PostAfter(std::min({options.stall_timeout, options.idle_timeout, absl::Seconds(1)}) / 4,
                      [this, &lane] { Tick(lane); });
}

template <typename Visit>
void Listener::PostToGuests(Visit visit) {
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    lane->loop.Post([&guests = lane->guests, visit] { std::ranges::for_each(guests, visit); });
  }
}

void Listener::Stop(absl::Duration grace) {
  const MutexLock one_at_a_time(stop_mutex_);
  {
    MutexLock lock(mutex_);
    if (std::exchange(stopping_, true) || lanes_.empty()) return;
    lanes_.front()->loop.StopListening();

    PostToGuests([](const Guest& guest) { guest.connection->Drain(); });
    left_.WaitFor(mutex_, grace, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return guests_ == 0; });
    // Every wait of a halted fiber ends at once, so this one is short.
    PostToGuests([](const Guest& guest) { guest.fiber->Halt(); });
    while (guests_ > 0) left_.Wait(mutex_);
  }
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    lane->inbox->Close();
    lane->loop.Stop();
  }
  service_->transactions.AbortAll();
}

}  // namespace http

HttpServer::HttpServer(std::unique_ptr<http::Listener> listener) : listener_(std::move(listener)) {}

HttpServer::~HttpServer() = default;

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Server& server, HttpOptions options) {
  return CatchExceptions("starting the HTTP server", [&]() -> absl::StatusOr<std::unique_ptr<HttpServer>> {
    HEADRACE_ASSIGN_OR_RETURN(auto service, http::Service::Make(server, std::move(options)));
    auto listener = std::make_unique<http::Listener>(std::move(service));
    HEADRACE_RETURN_IF_ERROR(listener->Start());
    return std::unique_ptr<HttpServer>(new HttpServer(std::move(listener)));
  });
}

const std::string& HttpServer::address() const { return listener_->address(); }

void HttpServer::Stop(absl::Duration grace) { listener_->Stop(grace); }

}  // namespace headrace
