// headrace_server_* and headrace_incoming_*
#include <atomic>
#include <mutex>
#include <string>

#include "capi/c_access.h"
#include "capi/c_sink.h"
#include "headrace/server.h"

// NOLINTBEGIN(readability-identifier-naming)
struct headrace_server {
  std::shared_ptr<headrace::capi::HostSink> sink;
  std::unique_ptr<headrace::Server> server;
};

struct headrace_incoming {
  std::shared_ptr<headrace::Incoming> load;
  headrace::capi::SpecView view;
  uint32_t capabilities;
  std::atomic<bool> streamed = false;
  std::once_flag fingerprint_read;
  std::string fingerprint;  // The final one.
};
// NOLINTEND(readability-identifier-naming)

namespace headrace::capi {
namespace {

// A load that has been exported as an Arrow stream can have no other reader. The stream may hold rows of a
// batch that it has popped, which that reader would miss.
absl::Status AlreadyStreamed() {
  return RefusedError("the rest of this load belongs to the Arrow stream that was made of it");
}

absl::StatusOr<ServerOptions> ReadServerOptions(const headrace_server_options* from) {
  HEADRACE_ASSIGN_OR_RETURN(const headrace_server_options given, ReadStruct("headrace_server_options", from));
  ServerOptions options = {.io_threads = given.io_threads,
                           .tasks_per_load = given.tasks_per_load,
                           .scan_threads = given.scan_threads,
                           .spill_folder = TextOf(given.spill_folder),
                           .log = LogOf(given.log)};
  Override(options.listen, given.listen);
  HEADRACE_ASSIGN_OR_RETURN(options.access, ReadAccess(given));
  Override(options.memory_bytes, given.memory_bytes);
  Override(options.max_message_bytes, given.max_message_bytes);
  Override(options.batch_bytes, given.batch_bytes);
  Override(options.lease, given.lease_ms);
  return options;
}

absl::StatusOr<std::optional<Batch>> PopBatch(Incoming& load, const headrace_waker* waker) {
  return TryOrWait(waker, [&](const std::shared_ptr<Wake>& wake) { return load.TryPopBatch(WakerOf(wake)); });
}

}  // namespace

extern "C" {

headrace_error* headrace_server_start(const headrace_server_options* options, const headrace_sink* sink,
                                      headrace_server** server) {
  return GuardResult(server, [&]() -> absl::StatusOr<headrace_server*> {
    HEADRACE_ASSIGN_OR_RETURN(ServerOptions given, ReadServerOptions(options));
    auto handle = std::make_unique<headrace_server>();
    HEADRACE_ASSIGN_OR_RETURN(handle->sink, HostSink::Make(sink));
    HEADRACE_ASSIGN_OR_RETURN(handle->server, Server::Start(handle->sink, std::move(given)));
    return handle.release();
  });
}

const char* headrace_server_address(const headrace_server* server) {
  return server != nullptr ? server->server->address().c_str() : "";
}

headrace_error* headrace_server_get_stats(const headrace_server* server, headrace_server_stats** stats) {
  return GuardResult(stats, [&]() -> absl::StatusOr<headrace_server_stats*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(server));
    const ServerStats now = server->server->stats();
    const headrace_server_stats shown = {
        .struct_size = sizeof shown,
        .bytes_received = now.bytes_received,
        .messages_received = now.messages_received,
        .messages_duplicated = now.messages_duplicated,
        .loans = now.loans,
        .bytes_spilled = now.bytes_spilled,
        .loads_committed = now.loads_committed,
        .loads_failed = now.loads_failed,
        .async_loads_failed = now.async_loads_failed,
        .merged_commits = now.merged_commits,
        .merge_splits = now.merge_splits,
        .busy_answers = now.busy_answers,
        .credit_waits = now.credit_waits,
        .sink_waits = now.sink_waits,
        .access_refusals = now.access_refusals,
        .connections = now.connections,
        .open_loads = now.open_loads,
        .memory_used = now.memory_used,
        .memory_peak = now.memory_peak,
        .spill_used = now.spill_used,
        .small_load_wait_ms = absl::ToInt64Milliseconds(now.small_load_wait),
        .longest_sink_call_ms = absl::ToInt64Milliseconds(now.longest_sink_call)};
    return Publish<PlainResult<headrace_server_stats>>(shown);
  });
}

headrace_error* headrace_server_set_access(headrace_server* server, const headrace_server_options* options) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(server, options));
    HEADRACE_ASSIGN_OR_RETURN(const ServerOptions given, ReadServerOptions(options));
    return server->server->SetAccess(given.access);
  });
}

headrace_error* headrace_server_stop(headrace_server* server, int64_t grace_ms) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(server));
    return server->server->Stop(absl::Milliseconds(std::max<int64_t>(grace_ms, 0)));
  });
}

void headrace_server_free(headrace_server* server) { delete server; }

headrace_error* headrace_server_accept(headrace_server* server, const headrace_waker* waker,
                                       headrace_incoming** load) {
  return GuardResult(load, [&]() -> absl::StatusOr<headrace_incoming*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(server));
    if (!server->sink->pulls())
      return RefusedError("a server whose sink has a begin callback has no loads to accept");
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<Incoming> incoming,
                                TryOrWait(waker, [&](const std::shared_ptr<Wake>& wake) {
                                  return server->sink->TryAccept(WakerOf(wake));
                                }));
      const LoadSpec& spec = incoming->context().spec;
      auto arrow = ArrowLoad::Make(spec);
      if (arrow.ok()) {
        return new headrace_incoming{incoming, SpecView(spec, *std::move(arrow)), server->sink->flags()};
      }
      incoming->Finish(arrow.status());  // A malformed schema is its client's error, and not the host's.
    }
  });
}

const headrace_load_spec* headrace_incoming_spec(const headrace_incoming* load) {
  return load != nullptr ? &load->view.slot.value : nullptr;
}

const char* headrace_incoming_fingerprint(headrace_incoming* load) {
  if (load == nullptr) return nullptr;
  if (!load->load->drained()) return load->view.spec.fingerprint.c_str();
  const absl::Status read = CatchExceptions("Headrace", [&] {
    std::call_once(load->fingerprint_read, [&] { load->fingerprint = load->load->fingerprint(); });
  });
  return read.ok() ? load->fingerprint.c_str() : load->view.spec.fingerprint.c_str();
}

headrace_error* headrace_incoming_pop(headrace_incoming* load, const headrace_waker* waker,
                                      headrace_batch** batch) {
  return Guard([&]() -> absl::Status {
    Clear(batch);
    HEADRACE_RETURN_IF_ERROR(NotNull(load, batch));
    if (load->streamed) return AlreadyStreamed();
    HEADRACE_ASSIGN_OR_RETURN(std::optional<Batch> next, PopBatch(*load->load, waker));
    const absl::Status shown = CatchExceptions("Headrace", [&] {
      if (next) *batch = Publish<BatchResult>(*std::move(next), load->view.arrow);
    });
    if (!shown.ok()) load->load->Finish(shown);  // The load must not go on without this batch.
    return shown;
  });
}

headrace_error* headrace_incoming_to_arrow(headrace_incoming* load, ArrowArrayStream* stream) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(load, stream));
    HEADRACE_RETURN_IF_ERROR(CheckIsArrow(load->view.arrow));
    if (load->streamed.exchange(true)) return AlreadyStreamed();
    const std::shared_ptr<Incoming> incoming = load->load;
    const auto next = [incoming]() -> absl::StatusOr<std::vector<Chunk>> {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<Batch> batch, PopBatch(*incoming, nullptr));
      return batch ? std::move(batch->chunks) : std::vector<Chunk>();
    };
    return load->view.arrow->Export(
        {next, [incoming](const absl::Status& cause) { incoming->Finish(cause); }}, *stream);
  });
}

headrace_error* headrace_incoming_finish(headrace_incoming* load, const headrace_error* failure,
                                         const headrace_receipt* receipt) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(load));
    if (failure == nullptr && !load->load->drained()) {
      absl::Status early = RefusedError("the host finished the load before the end of its batches");
      load->load->Finish(early);
      return early;
    }
    // The client must hear of a commit, whatever is wrong with its receipt.
    const absl::StatusOr<Receipt> given = ReadReceipt(receipt, load->capabilities);
    Receipt told = given.value_or(Receipt());
    told.label = load->view.spec.label;
    load->load->Finish(FromError(failure), std::move(told));
    return given.ok() ? absl::OkStatus()
                      : UnknownOutcomeError("the load is finished without its receipt: " +
                                            MessageOf(given.status()));
  });
}

void headrace_incoming_free(headrace_incoming* load) {
  if (load == nullptr) return;
  // Finish the load explicitly, because an Arrow stream may share it and so delay its destructor.
  const headrace_error dropped = {load->load->drained() ? HEADRACE_UNKNOWN_OUTCOME : HEADRACE_FAILED,
                                  "the host freed the load without finishing it"};
  headrace_error_free(headrace_incoming_finish(load, &dropped, nullptr));
  delete load;
}

}  // extern "C"
}  // namespace headrace::capi
