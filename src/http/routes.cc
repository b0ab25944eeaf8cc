#include "http/routes.h"

#include "base/clock.h"
#include "base/text.h"
#include "http/host_check.h"
#include "http/load_options.h"

namespace headrace::http {
namespace {

absl::StatusOr<std::string> Authenticate(const Service& service, Connection& connection) {
  const server::Gate& gate = service.gate;
  if (!gate.wants_token()) return gate.Authenticate(connection.visitor(), "");
  const auto shown = BasicCredentials::Parse(connection.request().Header("authorization").value_or(""));
  if (!shown) {
    // A host's own check may be content with a certificate or an address.
    absl::StatusOr<std::string> user = gate.Authenticate(connection.visitor(), "");
    return user.ok() ? user
                     : absl::UnauthenticatedError("the server needs Basic authentication, as USER:TOKEN");
  }
  absl::StatusOr<std::string> user = gate.Authenticate(connection.visitor(), shown->token, shown->user);
  // The message leaves out the user's name, since people often put the token there by mistake.
  if (!user.ok() || *user != shown->user) return absl::UnauthenticatedError("the user or the token is wrong");
  return user;
}

Response WrongMethod(const Request& request, std::string_view allowed) {
  Response response =
      ErrorResponse(405, absl::StrCat("this URL takes ", allowed, ", not ", Quoted(request.method, 20)));
  response.allow = allowed;
  return response;
}

int StatusCodeFor(const absl::Status& error) {
  if (absl::IsUnauthenticated(error)) return 401;
  if (absl::IsPermissionDenied(error)) return 403;
  if (absl::IsInvalidArgument(error)) return 400;
  return absl::IsInternal(error) ? 500 : 503;
}

bool IsGet(const Request& request) { return request.method == "GET" || request.method == "HEAD"; }

std::string_view StateName(const LoadState& state) {
  if (state.phase == LoadState::Phase::kRunning) return "PREPARE";
  if (state.phase == LoadState::Phase::kPrepared) return "PREPARED";
  if (state.phase == LoadState::Phase::kCommitted) return "COMMITTED";
  if (state.phase == LoadState::Phase::kVisible) return "VISIBLE";
  return state.failure.ok() ? "UNKNOWN" : "ABORTED";
}

Async<Response> GetLoadState(const Exchange& exchange, const std::string& db, const std::string& label) {
  HEADRACE_CO_RETURN_IF_ERROR(Annotate(CheckLabel(label), "the parameter \"label\""));
  HEADRACE_CO_RETURN_IF_ERROR(TableNameOf(db, db).status());
  const absl::Time deadline = SteadyNow() + exchange.service.options.stall_timeout;
  HEADRACE_CO_ASSIGN_OR_RETURN(const auto owner,
                               co_await exchange.service.owners.Find(exchange.fiber, db, label, deadline));
  HEADRACE_CO_ASSIGN_OR_RETURN(Labels::Found found,
                               co_await exchange.service.labels.Find(exchange.fiber, db, label, deadline));
  if (owner && !owner->is_this_server && found.state.phase == LoadState::Phase::kAbsent)
    found.state.phase = LoadState::Phase::kRunning;
  if (!found.table.empty()) HEADRACE_CO_RETURN_IF_ERROR(exchange.Authorize(found.table));
  const std::string_view state = StateName(found.state);
  JsonObject json;
  json.Add("state", state).Add("status", "OK");
  if (state == "ABORTED") json.Add("reason", MessageOf(found.state.failure));
  co_return json.Add("data", state).Add("msg", "success").Add("code", 0).Add("count", 0).Finish();
}

// For a while, the log's name is enough to read it: it cannot be guessed, and StarRocks's SDK sends no
// credentials for it.
absl::StatusOr<Response> GetErrorLog(Service& service, Connection& connection, const std::string& file) {
  constexpr absl::Duration kOpenFor = absl::Minutes(5);
  std::optional<ErrorLog> log = service.error_logs.Find(file);
  if (!log || SteadyNow() - log->made > kOpenFor || connection.request().Header("authorization")) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string user, Authenticate(service, connection));
    if (log) HEADRACE_RETURN_IF_ERROR(service.gate.Authorize(user, log->table));
  }
  if (!log)
    return ErrorResponse(404,
                         "there is no such error log; only the latest are kept, and none across a restart");
  return Response{.body = std::move(log->text), .content_type = "text/plain; charset=utf-8"};
}

std::optional<TransactionVerb> VerbNamed(std::string_view name) {
  constexpr std::string_view kNames[] = {"begin", "load", "prepare", "commit", "rollback"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) return std::nullopt;
  return static_cast<TransactionVerb>(found - kNames);
}

Response NothingHere() {
  return ErrorResponse(404, "there is nothing at this URL; loads go to /api/DB/TABLE/_stream_load");
}

// For /api/DB/TABLE/ACTION.
Async<Response> DispatchOnTable(const Exchange& exchange, const Target& target) {
  const Request& request = exchange.request;
  const std::string& db = target.path[1];
  const std::string& table = target.path[2];
  const std::string& action = target.path[3];
  if (action == "_stream_load") {
    if (request.method != "PUT") co_return WrongMethod(request, "PUT");
    co_return co_await StreamLoad(exchange, db, table);
  }
  if (action == "_stream_load_2pc") {
    if (request.method != "PUT") co_return WrongMethod(request, "PUT");
    co_return co_await FinishTwoPhaseLoad(exchange, db);
  }
  if (action == "_cancel") {
    if (request.method != "POST") co_return WrongMethod(request, "POST");
    const std::string label = target.Parameter("label");
    co_return co_await CancelLoad(exchange, db, table, label);
  }
  if (action == "_schema") {
    if (!IsGet(request)) co_return WrongMethod(request, "GET");
    co_return co_await GetSchema(exchange, db, table);
  }
  if (action != "_stream_load_meta") co_return NothingHere();
  co_return IsGet(request) ? GetNodes(exchange) : WrongMethod(request, "GET");
}

// Fails while small loads do not get through. A stream that stalls, or takes long to sort, holds up no other
// load, and so is only mentioned.
Response Health(const Server& server) {
  const ServerStats stats = server.stats();
  const auto seconds = [](absl::Duration time) {
    return absl::FormatDuration(absl::Trunc(time, absl::Seconds(1)));
  };
  if (stats.small_load_wait > server.options().lease)
    return ErrorResponse(503,
                         "a small load has waited " + seconds(stats.small_load_wait) + " for its commit");
  if (stats.longest_sink_call <= server.options().lease) return JsonObject().Add("status", "OK").Finish();
  return JsonObject()
      .Add("status", "SLOW")
      .Add("msg", "a stream has waited " + seconds(stats.longest_sink_call) + " for the sink")
      .Finish();
}

// The two URLs that need no credentials, since those who probe them seldom have any.
std::optional<Response> AnswerProbe(const Service& service, const Request& request,
                                    const std::vector<std::string>& path) {
  const bool health = path.size() == 1 && path[0] == "health";
  if (!health && !(path.size() == 2 && path[0] == "api" && path[1] == "bootstrap")) return std::nullopt;
  if (!IsGet(request)) return WrongMethod(request, "GET");
  return health ? Health(service.server) : JsonObject().Add("msg", "success").Add("code", 0).Finish();
}

// Authenticates the request, and runs the handler of its URL.
Async<Response> Dispatch(Service& service, Connection& connection, const Target& target) {
  const Request& request = connection.request();
  const std::vector<std::string>& path = target.path;
  HEADRACE_CO_RETURN_IF_ERROR(CheckHost(service, request));
  if (service.options.only_more_metrics && path != std::vector<std::string>{"metrics"})
    co_return ErrorResponse(404, "this port has only /metrics");
  if (std::optional<Response> probe = AnswerProbe(service, request, path)) co_return *std::move(probe);

  const size_t api_parts = !path.empty() && path[0] == "api" ? path.size() : 0;
  if (api_parts == 2 && path[1] == "_load_error_log") {
    if (!IsGet(request)) co_return WrongMethod(request, "GET");
    co_return GetErrorLog(service, connection, target.Parameter("file"));
  }

  HEADRACE_CO_ASSIGN_OR_RETURN(std::string user, Authenticate(service, connection));
  const Exchange exchange{
      service, connection, connection.fiber(), request, {std::move(user), connection.visitor().peer.address}};
  if (api_parts == 4) co_return co_await DispatchOnTable(exchange, target);
  if (api_parts == 3 && path[2] == "get_load_state") {
    if (!IsGet(request)) co_return WrongMethod(request, "GET");
    const std::string label = target.Parameter("label");
    co_return co_await GetLoadState(exchange, path[1], label);
  }
  if (api_parts == 3 && path[2] == "_stream_load_2pc") {
    if (request.method != "PUT") co_return WrongMethod(request, "PUT");
    co_return co_await FinishTwoPhaseLoad(exchange, path[1]);
  }
  if (const auto verb = api_parts == 3 && path[1] == "transaction" ? VerbNamed(path[2]) : std::nullopt) {
    const std::string_view method = verb == TransactionVerb::kLoad ? "PUT" : "POST";
    if (request.method != method) co_return WrongMethod(request, method);
    co_return co_await Transact(exchange, *verb);
  }
  if (api_parts == 2 && path[1] == "backends") {
    co_return IsGet(request) ? GetBackends(exchange) : WrongMethod(request, "GET");
  }
  if (path.size() == 1 && path[0] == "metrics") {
    co_return IsGet(request) ? Metrics(exchange) : WrongMethod(request, "GET");
  }
  co_return NothingHere();
}

}  // namespace

Async<Response> Route(Service& service, Connection& connection) {
  const absl::StatusOr<Target> target = Target::Parse(connection.request().target);
  if (!target.ok()) co_return ErrorResponse(400, MessageOf(target.status()));
  absl::StatusOr<Response> response = co_await Dispatch(service, connection, *target);
  if (response.ok()) co_return response;
  const absl::Status& error = response.status();
  const int code = StatusCodeFor(error);
  if (code == 401 || code == 403) {
    ++service.counters.access_refusals;
    service.Warn("refused an HTTP request: " + MessageOf(error));
  }
  co_return ErrorResponse(code, MessageOf(error));
}

}  // namespace headrace::http
