// HttpServer: accepts connections, spreads them over its threads, and ends them.
#include <sys/resource.h>
#include <unistd.h>

#include <list>

#include "base/clock.h"
#include "base/mutex.h"
#include "headrace/http.h"
#include "http/routes.h"
#include "wire/tls.h"

namespace headrace {
namespace http {

namespace {

// When there is no room for a new connection, one that has been idle for this long makes way.
constexpr absl::Duration kIdleTimeWhenFull = absl::Seconds(2);

// Half of the process's descriptors. The native port, the sink and its files need the rest.
uint64_t DescriptorsForConnections() {
  rlimit limit = {.rlim_cur = RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 2;
}

}  // namespace

// Each worker is a thread with an event loop. The first also accepts connections, and deals them out in turn.
// A connection stays on its worker, so only the counts need `mutex_`. Stop drains the connections, halts
// those that outlast the grace period, and then stops the workers.
class Listener {
 public:
  explicit Listener(std::unique_ptr<Service> service) : service_(std::move(service)) {}
  ~Listener() { Stop(absl::ZeroDuration()); }

  absl::Status Start();
  void Stop(absl::Duration grace);
  const std::string& address() const { return service_->address; }

 private:
  struct OpenConnection {
    Reservation memory;  // Null if the connection is being refused as busy, or has made way for another.
    std::shared_ptr<Fiber> fiber;
    std::unique_ptr<Connection> connection;
    std::optional<Step> serving;
  };

  // A thread and its connections, which only that thread touches.
  struct Worker {
    explicit Worker(const std::string& name) : loop(name) {}
    wire::EventLoop loop;
    const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>(loop);
    std::list<OpenConnection> connections;
  };

  void Accept(int fd);
  static Reservation TakeIdleConnectionsPlace(Worker& worker);
  absl::Status Adopt(Worker& worker, int fd, Reservation memory);
  Step Serve(Worker& worker, std::list<OpenConnection>::iterator open);
  void CountClosed(bool admitted);
  void Tick(Worker& worker);
  template <typename Visit>
  void PostToConnections(Visit visit);

  const std::unique_ptr<Service> service_;
  const uint64_t max_connections_ =
      std::min<uint64_t>(service_->server.options().max_connections, DescriptorsForConnections());
  std::vector<std::unique_ptr<Worker>> workers_;
  Mutex stop_mutex_;  // Lets one Stop run at a time. Taken before `mutex_`.
  Mutex mutex_;
  CondVar closed_;
  size_t next_worker_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t open_count_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status Listener::Start() {
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address wanted, wire::Address::Parse(service_->options.listen));
  service_->watchdog.Mark();
  for (int i = 0; i < service_->memory.threads; ++i) {
    Worker& worker = *workers_.emplace_back(std::make_unique<Worker>(absl::StrCat("hr-http-", i)));
    worker.loop.Post([this, &worker] { Tick(worker); });
  }
  const auto allow = [this](const std::string& host) { return service_->gate.CheckListening(host); };
  const auto accepted = [this](const absl::StatusOr<int>& fd) {
    fd.ok() ? Accept(*fd) : service_->Warn("cannot accept an HTTP connection: " + MessageOf(fd.status()));
  };
  const MutexLock lock(mutex_);  // Keeps the first connection waiting for the address.
  HEADRACE_ASSIGN_OR_RETURN(const wire::Address bound,
                            workers_.front()->loop.Listen(wanted, allow, accepted));
  service_->address = bound.ToString();
  return absl::OkStatus();
}

void Listener::Accept(int fd) {
  constexpr size_t kMaxBeingRefused = 32;
  std::atomic<uint64_t>& admitted = service_->counters.connections;
  const MutexLock lock(mutex_);
  Reservation memory;
  if (admitted < max_connections_) {
    const size_t bytes = Connection::MemoryFor(service_->gate.tls() != nullptr);
    memory = service_->connection_memory.TryReserve(bytes, {}).value_or(nullptr);
  }
  if (stopping_ || (!memory && open_count_ - admitted >= kMaxBeingRefused)) {
    if (!memory) ++service_->counters.connections_refused;
    close(fd);
    return;
  }
  ++open_count_;
  if (memory) ++admitted;
  Worker& worker = *workers_[next_worker_++ % workers_.size()];
  worker.loop.Post([this, &worker, fd, memory]() mutable {
    if (!memory) memory = TakeIdleConnectionsPlace(worker);
    if (!memory) ++service_->counters.connections_refused;
    const absl::Status adopted =
        CatchExceptions("a new connection", [&] { return Adopt(worker, fd, memory); });
    if (adopted.ok()) return;
    service_->Warn("cannot accept an HTTP connection: " + MessageOf(adopted));
    CountClosed(memory != nullptr);
  });
}

// Ends the connection that has been idle for the longest, and returns its memory. Null if none will do.
Reservation Listener::TakeIdleConnectionsPlace(Worker& worker) {
  const auto idle_since = [](const OpenConnection& open) {
    return open.memory ? open.connection->idle_since() : absl::InfiniteFuture();
  };
  const auto oldest = std::ranges::min_element(worker.connections, {}, idle_since);
  if (oldest == worker.connections.end() || SteadyNow() - idle_since(*oldest) < kIdleTimeWhenFull)
    return nullptr;
  Reservation memory = std::exchange(oldest->memory, nullptr);
  oldest->connection->Drain();
  return memory;
}

absl::Status Listener::Adopt(Worker& worker, int fd, Reservation memory) {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<wire::Transport> transport, worker.loop.Adopt(fd));
  if (const auto tls = service_->gate.tls()) {
    HEADRACE_ASSIGN_OR_RETURN(transport, tls->Wrap(worker.loop, std::move(transport)));
  }
  const auto fiber = std::make_shared<Fiber>(worker.inbox);
  auto connection = std::make_unique<Connection>(*service_, fiber, std::move(transport), fd);
  worker.connections.push_front({std::move(memory), fiber, std::move(connection)});
  worker.connections.front().serving.emplace(Serve(worker, worker.connections.begin()));
  return absl::OkStatus();
}

Step Listener::Serve(Worker& worker, std::list<OpenConnection>::iterator open) {
  absl::Status ended;
  if (open->memory) {
    ended = co_await open->connection->Serve(Route);
  } else {
    ended = co_await open->connection->RefuseAsBusy(absl::StrCat(
        "busy, retry: the server is at its limit of ", service_->counters.connections.load(),
        " HTTP connections, which follows from its memory, its descriptors and max_connections"));
  }
  open->fiber->Finish();
  // Erase it later, since that destroys this coroutine.
  worker.loop.Post([this, &worker, open] {
    const bool admitted = open->memory != nullptr;
    worker.connections.erase(open);
    CountClosed(admitted);
  });
  co_return ended;
}

void Listener::CountClosed(bool admitted) {
  const MutexLock lock(mutex_);
  --open_count_;
  if (admitted) --service_->counters.connections;
  closed_.NotifyAll();
}

void Listener::Tick(Worker& worker) {
  const absl::Time now = SteadyNow();
  for (const OpenConnection& open : worker.connections) {
    open.fiber->Expire(now);
    if (!open.connection->CheckAwake().ok()) open.connection->Drain();
  }
  service_->transactions.Expire(now);
  const HttpOptions& options = service_->options;
  worker.loop.PostAfter(std::min({options.stall_timeout, options.idle_timeout, absl::Seconds(1)}) / 4,
                        [this, &worker] { Tick(worker); });
}

template <typename Visit>
void Listener::PostToConnections(Visit visit) {
  for (const std::unique_ptr<Worker>& worker : workers_) {
    worker->loop.Post(
        [&connections = worker->connections, visit] { std::ranges::for_each(connections, visit); });
  }
}

void Listener::Stop(absl::Duration grace) {
  const MutexLock one_at_a_time(stop_mutex_);
  {
    MutexLock lock(mutex_);
    if (std::exchange(stopping_, true) || workers_.empty()) return;
    workers_.front()->loop.StopListening();

    PostToConnections([](const OpenConnection& open) { open.connection->Drain(); });
    closed_.WaitFor(mutex_, grace, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return open_count_ == 0; });
    // Every wait of a halted fiber ends at once, so this one is short.
    PostToConnections([](const OpenConnection& open) { open.fiber->Halt(); });
    while (open_count_ > 0) closed_.Wait(mutex_);
  }
  for (const std::unique_ptr<Worker>& worker : workers_) {
    worker->inbox->Close();
    worker->loop.Stop();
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
