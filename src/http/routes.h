// What each URL does.
#pragma once

#include <string>

#include "http/connection.h"
#include "http/service.h"

namespace headrace::http {

// Authenticates the connection's request, and answers it.
Async<Response> Route(Service& service, Connection& connection);

// A request whose user is known.
struct Exchange {
  // Route answers the error with 403.
  absl::Status Authorize(const std::string& table) const { return service.gate.Authorize(user, table); }

  Service& service;
  Connection& connection;
  Fiber& fiber;
  const Request& request;
  std::string user;
};

Async<Response> StreamLoad(const Exchange& exchange, const std::string& db, const std::string& table);

enum class TransactionVerb { kBegin, kLoad, kPrepare, kCommit, kRollback };
Async<Response> Transact(const Exchange& exchange, TransactionVerb verb);

// In Prometheus's text format.
Response Metrics(const Service& service);

}  // namespace headrace::http
