#include "headrace/server.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/joined_chunks.h"
#include "base/status.h"
#include "base/thread.h"
#include "ingest/limits.h"
#include "server/core/local_stream.h"
#include "server/native/listener.h"

namespace headrace {
namespace {

using Lock = server::Context::Lock;

// How long Stop waits for the connections to say goodbye.
constexpr absl::Duration kCloseTimeout = absl::Milliseconds(200);
// How many threads may be added while calls into the sink stall, unless the host has chosen their number.
constexpr int kSpareScanThreads = 64;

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
  if (options.timeout <= absl::ZeroDuration()) return wrong("timeout must be positive");
  if (options.io_threads == 0) options.io_threads = std::min(CoreCount(), 8);
  if (options.tasks_per_load == 0) options.tasks_per_load = CoreCount();
  if (options.scan_threads == 0) options.scan_threads = options.tasks_per_load + 2;
  return absl::OkStatus();
}

// Runs with the lock held, and again and again until the server's executor stops.
void Tick(server::Core& core, server::Listener& listener, int most_scan_threads) {
  const absl::Time now = SteadyNow();
  core.Tick(now);
  core.context().tasks.GrowIfStuck(most_scan_threads);
  listener.Expire(now);
  const ServerOptions& options = core.context().options;
  const absl::Duration period =
      std::min({options.lease, options.handshake_timeout, options.timeout, absl::Seconds(4)}) / 4;
  core.context().mailbox.Post([&, most_scan_threads] { Tick(core, listener, most_scan_threads); }, period);
}

// Returns the answer if there is one at once.
std::optional<absl::StatusOr<Receipt>> Submit(server::Core& core, sink::SmallLoad&& load) {
  server::Context& context = core.context();
  load.received = context.watchdog.Mark();
  core.labels().FillIn(load.spec);
  HEADRACE_ASSIGN_OR_RETURN(load.chunk, ChunkToSend(std::move(load.chunk), load.spec.table_count()));
  const size_t bytes = load.chunk.rows == 0 ? 0 : load.chunk.size();
  HEADRACE_RETURN_IF_ERROR(ingest::CheckLimits(load.spec));
  HEADRACE_RETURN_IF_ERROR(ingest::CheckChunkRows(load.chunk.rows));
  HEADRACE_RETURN_IF_ERROR(ingest::CheckSmallLoad(bytes, core.merger().max_load_bytes()));
  HEADRACE_ASSIGN_OR_RETURN(load.chunk, context.ShareOrCopy(load.chunk));
  const Lock lock(context);
  HEADRACE_ASSIGN_OR_RETURN(load.charge, core.merger().Reserve(load.spec, bytes));
  context.stats.bytes_received += bytes;
  return core.Submit(std::move(load));
}

}  // namespace

Server::Server(std::shared_ptr<server::Core> core, std::shared_ptr<server::Gate> gate)
    : core_(std::move(core)),
      gate_(std::move(gate)),
      listener_(std::make_unique<server::Listener>(*core_, gate_)) {}

Server::~Server() {
  Stop().IgnoreError();
  server::Context& context = core_->context();
  {
    const Lock lock(context);
    context.Await(absl::InfiniteDuration(),
                  [&] { return context.is_idle() && listener_->connections() == 0; });
  }
  listener_->JoinThreads();
  context.ShutDown();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(std::shared_ptr<Sink> sink, ServerOptions options) {
  if (sink == nullptr) return absl::InvalidArgumentError("the server needs a sink");
  const int spare_threads = options.scan_threads == 0 ? kSpareScanThreads : 0;
  HEADRACE_RETURN_IF_ERROR(Complete(options));
  return CatchExceptions("starting the server", [&]() -> absl::StatusOr<std::unique_ptr<Server>> {
    const Capabilities capabilities = sink->capabilities();
    HEADRACE_ASSIGN_OR_RETURN(const auto plan, server::MemoryPlan::Make(options, capabilities.memory_share));
    HEADRACE_ASSIGN_OR_RETURN(auto gate, server::Gate::Make(options.access));
    const auto core = std::make_shared<server::Core>(std::move(sink), capabilities, std::move(options), plan);
    std::unique_ptr<Server> server(new Server(core, std::move(gate)));
    const Lock lock(core->context());
    Tick(*core, *server->listener_, server->options().scan_threads + spare_threads);
    const std::string& address = server->options().listen;
    if (!address.empty()) HEADRACE_RETURN_IF_ERROR(server->listener_->Listen(address));
    core->context().Unlocked([&] { core->context().sink->OnServerStart(); });
    server->sink_is_attached_ = true;
    return server;
  });
}

const std::string& Server::address() const { return listener_->address(); }

absl::StatusOr<int> Server::ConnectLocally() {
  const Lock lock(core_->context());
  return CatchExceptions("connecting to the server", [&] { return listener_->ConnectLocally(); });
}

void Server::OpenStream(LoadSpec spec, Callback<absl::StatusOr<std::unique_ptr<Stream>>> done) {
  server::OpenLocalStream(core_, std::move(spec), std::move(done));
}

void Server::Load(LoadSpec spec, Chunk chunk, MergeOptions merge, Callback<absl::StatusOr<Receipt>> done) {
  // Shared, so that it is neither lost with a load that is answered at once nor destroyed under the lock.
  const auto shared = std::make_shared<decltype(done)>(std::move(done));
  auto answer =
      Submit(*core_, {.spec = std::move(spec),
                      .options = merge,
                      .chunk = std::move(chunk),
                      .done = [shared](absl::StatusOr<Receipt> result) { (*shared)(std::move(result)); }});
  if (answer) (*shared)(*std::move(answer));
}

void Server::Ask(ingest::Question question, Callback<absl::StatusOr<ingest::Answer>> done) {
  const Lock lock(core_->context());
  core_->Ask(std::move(question), core_->context().watchdog.Mark(), std::move(done));
}

std::map<std::string, ingest::TableStats> Server::table_stats() const {
  const Lock lock(core_->context());
  return core_->context().activity.tables();
}

void Server::NoteFailure(LoadActivity failure) {
  const absl::Status cause = failure.failure;
  const Lock lock(core_->context());
  core_->context().activity.NoteFailure(std::move(failure), cause);
}

size_t Server::max_load_bytes() const { return core_->merger().max_load_bytes(); }

const ServerOptions& Server::options() const { return core_->context().options; }

ServerStats Server::stats() const {
  const Lock lock(core_->context());
  ServerStats stats = core_->Stats();
  stats.connections = listener_->connections();
  return stats;
}

absl::Status Server::SetAccess(const Access& access) {
  return CatchExceptions("setting the access", [&] { return gate_->Replace(access); });
}

absl::Status Server::Stop(absl::Duration grace) {
  const Lock lock(core_->context());
  const bool is_idle = core_->Stop(grace);
  listener_->Close();
  if (std::exchange(sink_is_attached_, false))
    core_->context().Unlocked(
        [this] { IgnoreExceptions([this] { core_->context().sink->OnServerStop(); }); });
  core_->context().Await(kCloseTimeout, [&] { return listener_->connections() == 0; });
  if (is_idle) return absl::OkStatus();
  return absl::DeadlineExceededError("the server has stopped, but a call into its sink has not returned");
}

}  // namespace headrace
