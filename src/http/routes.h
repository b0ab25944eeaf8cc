// What each URL does.
#pragma once

#include <optional>
#include <string>

#include "http/connection.h"
#include "http/service.h"

namespace headrace::http {

// Authenticates the connection's request, and answers it.
Async<Response> Route(Service& service, Connection& connection);

// A request whose user is known.
struct Exchange {
  // Route answers the error with 403.
  absl::Status Authorize(const std::string& table) const {
    return service.gate.Authorize(requester.user, table);
  }

  Service& service;
  Connection& connection;
  Fiber& fiber;
  const Request& request;
  Requester requester;
};

Async<Response> StreamLoad(const Exchange& exchange, const std::string& db, const std::string& table);

enum class TransactionVerb { kBegin, kLoad, kPrepare, kCommit, kRollback };
Async<Response> Transact(const Exchange& exchange, TransactionVerb verb);

struct TransactionName {
  std::string db;
  std::string label;
  absl::StatusOr<std::string> table = "";  // As LoadSpec::table. Empty if the request names none.
  uint64_t attempt = 0;  // If set, a load that has the label but another number is not meant.
};

struct Verdict {
  absl::Status outcome;  // NotFound if there is no such transaction.
  LoadState found;       // As it was before the request, unless it was open.
  std::optional<Response> redirect;
};

// Commits or rolls back, for the routes that name a transaction in other ways. The error is a denial.
Async<Verdict> Decide(const Exchange& exchange, TransactionVerb verb, TransactionName name);

// Gives the TxnId of a load with two_phase_commit, which is its LoadSpec::attempt.
int64_t NumberTwoPhaseLoad(Service& service, NamedLoad load);
Async<Response> FinishTwoPhaseLoad(const Exchange& exchange, const std::string& db);
Async<Response> CancelLoad(const Exchange& exchange, const std::string& db, const std::string& table,
                           const std::string& label);

// What connectors ask before they load.
Async<Response> GetSchema(const Exchange& exchange, const std::string& db, const std::string& table);
Response GetBackends(const Exchange& exchange);
Response GetNodes(const Exchange& exchange);

// In Prometheus's text format.
Response Metrics(const Exchange& exchange);

}  // namespace headrace::http
