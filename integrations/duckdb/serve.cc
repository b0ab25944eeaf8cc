// CALL headrace_serve(...) and CALL headrace_stop(...)
#include <duckdb/common/types/interval.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/config.hpp>
#include <future>
#include <mutex>

#include "errors.h"
#include "functions.h"
#include "secrets.h"
#include "serving.h"

namespace headrace::duck {
namespace {

// The one server of a DuckDB, which both functions share.
struct RunningServer final : duckdb::TableFunctionInfo {
  // Null if there is none, or if `by` is set and is not the connection that started it.
  std::unique_ptr<Serving> Take(const duckdb::ClientContextState* by = nullptr) {
    const std::lock_guard lock(mutex);
    return by == nullptr || by == owner ? std::move(serving) : nullptr;
  }

  std::mutex mutex;
  std::unique_ptr<Serving> serving;
  const duckdb::ClientContextState* owner = nullptr;
};

// Stops the server when the connection that started it closes. The server's own connections would otherwise
// keep the database open for ever.
struct ServerOwner final : duckdb::ClientContextState {
  explicit ServerOwner(duckdb::shared_ptr<RunningServer> of) : running(std::move(of)) {}
  ~ServerOwner() override { running->Take(this); }
  ServerOwner(const ServerOwner&) = delete;
  ServerOwner& operator=(const ServerOwner&) = delete;

  const duckdb::shared_ptr<RunningServer> running;
};

// A call's arguments. Both functions act when they run, and not when they are bound, as for EXPLAIN.
struct Call final : duckdb::TableFunctionData {
  std::optional<duckdb::Value> Named(const char* name) const {
    const auto found = named.find(name);
    return found == named.end() ? std::nullopt : std::optional(found->second);
  }

  duckdb::shared_ptr<RunningServer> running;
  duckdb::named_parameter_map_t named;
};

struct CallState final : duckdb::GlobalTableFunctionState {
  bool has_run = false;
};

duckdb::unique_ptr<duckdb::FunctionData> BindCall(duckdb::ClientContext& /*context*/,
                                                  duckdb::TableFunctionBindInput& input,
                                                  duckdb::vector<duckdb::LogicalType>& types,
                                                  duckdb::vector<std::string>& names) {
  auto call = duckdb::make_uniq<Call>();
  call->running =
      duckdb::shared_ptr_cast<duckdb::TableFunctionInfo, RunningServer>(input.table_function.function_info);
  call->named = input.named_parameters;
  if (!input.inputs.empty()) call->named["listen"] = input.inputs[0];
  for (const auto& [name, value] : call->named) {
    if (value.IsNull() || value.ToString().empty()) Check(RefusedError(name + " must not be NULL or empty"));
  }
  types = {duckdb::LogicalType::VARCHAR};
  names = {"address"};
  return call;
}

ServerOptions ServerOptionsOf(duckdb::ClientContext& context, const Call& call) {
  const auto text = [&](const char* name) { return call.Named(name).value_or("").ToString(); };
  ServerOptions options;
  if (call.Named("listen")) options.listen = text("listen");
  if (call.Named("memory")) options.memory_bytes = duckdb::DBConfig::ParseMemoryLimit(text("memory"));
  Access& access = options.access;
  access.tokens = UsersFromSecrets(context);
  access.allow_anonymous = text("allow_anonymous") == "true";
  if (call.Named("tls_cert") || call.Named("tls_key") || call.Named("tls_client_ca"))
    access.tls = {text("tls_cert"), text("tls_key"), text("tls_client_ca")};
  return options;
}

// Each of these two returns the server's address.

std::string Serve(duckdb::ClientContext& context, const Call& call) {
  CheckExternalAccess(context);
  RunningServer& running = *call.running;
  const auto owner = context.registered_state->GetOrCreate<ServerOwner>("headrace_server", call.running);
  const std::lock_guard lock(running.mutex);
  if (running.serving != nullptr) {
    Check(RefusedError("this DuckDB already serves on " + running.serving->server().address() +
                       "; call headrace_stop() first"));
  }
  running.serving = std::make_unique<Serving>(context, ServerOptionsOf(context, call));
  running.owner = owner.get();
  return running.serving->server().address();
}

std::string Stop(duckdb::ClientContext& context, const Call& call) {
  const std::unique_ptr<Serving> serving = call.running->Take();
  if (serving == nullptr) Check(RefusedError("this DuckDB is not serving"));
  Server& server = serving->server();
  absl::Duration grace = absl::Minutes(5);
  if (const auto given = call.Named("grace"))
    grace = absl::Microseconds(duckdb::Interval::GetMicro(given->GetValue<duckdb::interval_t>()));

  // The destructor waits for whatever outlasts the grace, so the status tells nothing.
  const auto stopped = std::async(std::launch::async, [&] { server.Stop(grace).IgnoreError(); });
  while (stopped.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (context.interrupted) server.Stop().IgnoreError();
  }
  return server.address();
}

template <auto kAction>
duckdb::TableFunction FunctionFor(const char* name, const duckdb::shared_ptr<RunningServer>& running) {
  const auto start = [](duckdb::ClientContext&, duckdb::TableFunctionInitInput&) {
    return duckdb::make_uniq_base<duckdb::GlobalTableFunctionState, CallState>();
  };
  const auto run = [](duckdb::ClientContext& context, duckdb::TableFunctionInput& input,
                      duckdb::DataChunk& result) {
    if (std::exchange(static_cast<CallState&>(*input.global_state).has_run, true)) return;
    result.SetValue(0, 0, kAction(context, static_cast<const Call&>(*input.bind_data)));
    result.SetCardinality(1);
  };
  duckdb::TableFunction function(name, {}, +run, BindCall, +start);
  function.function_info = running;
  return function;
}

}  // namespace

void RegisterServe(duckdb::ExtensionLoader& loader) {
  const auto running = duckdb::make_shared_ptr<RunningServer>();
  duckdb::TableFunction serve = FunctionFor<Serve>("headrace_serve", running);
  for (const char* name : {"listen", "memory", "tls_cert", "tls_key", "tls_client_ca"})
    serve.named_parameters[name] = duckdb::LogicalType::VARCHAR;
  serve.named_parameters["allow_anonymous"] = duckdb::LogicalType::BOOLEAN;
  duckdb::TableFunctionSet forms(serve);
  serve.arguments = {duckdb::LogicalType::VARCHAR};  // The address.
  forms.AddFunction(serve);
  loader.RegisterFunction(forms);

  duckdb::TableFunction stop = FunctionFor<Stop>("headrace_stop", running);
  stop.named_parameters["grace"] = duckdb::LogicalType::INTERVAL;
  loader.RegisterFunction(stop);
}

}  // namespace headrace::duck
