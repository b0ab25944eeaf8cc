#include "headrace/client.h"

#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/joined_chunks.h"
#include "base/status.h"
#include "base/wait.h"
#include "client/engine.h"
#include "client/stream.h"
#include "ingest/limits.h"
#include "wire/convert.h"

namespace headrace {
namespace {

using absl::StatusOr;

constexpr size_t kMaxAddresses = 256;

absl::Status Check(const ClientOptions& options) {
  const auto wrong = [](const char* rule) {
    return absl::InvalidArgumentError(std::string("ClientOptions: ") + rule);
  };
  if (options.connections < 1 || options.connections > 64) return wrong("connections must be 1 to 64");
  if (options.io_threads < 0) return wrong("io_threads must not be negative");
  if (options.memory_bytes < 16 << 10) return wrong("memory_bytes must be at least 16 KiB");
  if (std::min(options.timeout, options.connect_timeout) <= absl::ZeroDuration()) {
    return wrong("timeout and connect_timeout must be positive");
  }
  if (options.token.size() > 1024) return wrong("token must have at most 1024 bytes");
  return absl::OkStatus();
}

StatusOr<std::vector<client::LinkPool::Route>> RoutesOf(const ClientOptions& options) {
  std::vector<client::LinkPool::Route> routes;
  if (options.connector) {
    routes.emplace_back();
  } else {
    for (const auto address : absl::StrSplit(options.address, ',')) {
      if (routes.size() == kMaxAddresses) {
        return absl::InvalidArgumentError(
            absl::StrCat("the list of addresses is over the limit of ", kMaxAddresses));
      }
      HEADRACE_ASSIGN_OR_RETURN(routes.emplace_back().address,
                                wire::Address::Parse(std::string(absl::StripAsciiWhitespace(address))));
    }
  }
  const std::optional<ClientTls>& tls = options.tls;
  if (!tls) return routes;
  for (client::LinkPool::Route& route : routes) {
    HEADRACE_ASSIGN_OR_RETURN(
        route.tls,
        wire::TlsContext::ForClient({tls->certificate_file, tls->key_file, tls->ca_file},
                                    tls->server_name.empty() ? route.address.host : tls->server_name));
  }
  return routes;
}

// Checks and encodes a small load. The caller adds the callback.
StatusOr<client::LoadQueue::Load> PackLoad(client::Engine& engine, LoadSpec spec, Chunk chunk,
                                           MergeOptions merge) {
  engine.labels().FillIn(spec);
  if (chunk.rows == 0) chunk = {};
  HEADRACE_ASSIGN_OR_RETURN(chunk, ChunkToSend(std::move(chunk), spec.table_count()));
  const size_t bytes = chunk.size();
  HEADRACE_RETURN_IF_ERROR(ingest::CheckLimits(spec));
  HEADRACE_RETURN_IF_ERROR(ingest::CheckChunkRows(chunk.rows));
  HEADRACE_RETURN_IF_ERROR(ingest::CheckSmallLoad(bytes, ingest::kMaxSmallLoadBytes));
  client::LoadQueue::Load load{.payload = std::make_shared<wire::Payload>(),
                               .charge = ingest::ChargeOfSmallLoad(spec, bytes),
                               .deadline = SteadyNow() + engine.options().timeout};
  pb::SmallLoad& message = *load.frame.mutable_load();
  *message.mutable_spec() = wire::ToWire(spec);
  *message.mutable_merge() = wire::ToWire(merge);
  message.set_rows(chunk.rows);
  message.set_bytes(bytes);
  load.payload->Add(std::move(chunk));
  return load;
}

// An OpenStream that is under way. It is kept alive by the waker that Poll leaves with the Sender.
struct Opening {
  static void Poll(const std::shared_ptr<Opening>& self) {
    const absl::Status status = self->handle.Call(&client::Sender::TryOpen, [self] { Poll(self); });
    if (IsBlocked(status)) return;
    if (!status.ok()) return self->done(status);
    self->done(std::move(self->stream));
  }

  client::StreamHandle handle;
  std::unique_ptr<Stream> stream;
  Client::Callback<StatusOr<std::unique_ptr<Stream>>> done;
};

}  // namespace

Client::Client(std::shared_ptr<client::Engine> engine) : engine_(std::move(engine)) {}

Client::~Client() { Close(); }

StatusOr<std::unique_ptr<Client>> Client::Create(ClientOptions options) {
  HEADRACE_RETURN_IF_ERROR(Check(options));
  HEADRACE_ASSIGN_OR_RETURN(const auto routes, RoutesOf(options));
  return CatchExceptions("starting the client", [&]() -> StatusOr<std::unique_ptr<Client>> {
    return std::unique_ptr<Client>(new Client(std::make_shared<client::Engine>(std::move(options), routes)));
  });
}

StatusOr<std::unique_ptr<Client>> Client::Connect(ClientOptions options) {
  HEADRACE_ASSIGN_OR_RETURN(auto client, Create(std::move(options)));
  HEADRACE_RETURN_IF_ERROR(
      WaitForCallback<absl::Status>([&](const auto& done) { client->engine_->AwaitHandshake(done); }));
  return client;
}

void Client::OpenStream(LoadSpec spec, Callback<StatusOr<std::unique_ptr<Stream>>> done) {
  engine_->labels().FillIn(spec);
  auto opening = std::make_shared<Opening>();
  opening->handle = {engine_, engine_->Open(std::move(spec))};
  opening->stream = client::MakeStream(opening->handle);
  opening->done = std::move(done);
  Opening::Poll(opening);
}

void Client::Load(LoadSpec spec, Chunk chunk, MergeOptions merge, Callback<StatusOr<Receipt>> done) {
  auto load = PackLoad(*engine_, std::move(spec), std::move(chunk), merge);
  if (!load.ok()) return done(load.status());
  load->done = std::move(done);
  const absl::Status status = engine_->TryLoad(*load, {});
  if (status.ok()) return;
  load->done(IsBlocked(status) ? absl::ResourceExhaustedError("busy, retry: the client's memory is full")
                               : status);
}

StatusOr<Receipt> Client::Load(LoadSpec spec, Chunk chunk, MergeOptions merge) {
  HEADRACE_ASSIGN_OR_RETURN(auto load, PackLoad(*engine_, std::move(spec), std::move(chunk), merge));
  return WaitForCallback<StatusOr<Receipt>>([&](const auto& done) {
    load.done = done;
    absl::Status status = engine_->TryLoadHere(load);
    if (IsBlocked(status)) {
      status = WaitWhileBlocked([&](const Waker& waker) { return engine_->TryLoad(load, waker); });
    }
    if (!status.ok()) done(status);
  });
}

void Client::Ask(ingest::Question question, Callback<StatusOr<ingest::Answer>> done) {
  if (const absl::Status valid = ingest::CheckLimits(question); !valid.ok()) return done(valid);
  engine_->Ask(wire::ToWire(question), [done = std::move(done)](const StatusOr<pb::Response>& response) {
    response.ok() ? done(wire::FromWire(*response)) : done(response.status());
  });
}

ClientStats Client::stats() const { return engine_->stats(); }

void Client::Close() { engine_->Close(); }

}  // namespace headrace
