// What a load tells its client.
#pragma once

#include <cstdint>
#include <string>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "base/clock.h"
#include "headrace/load.h"
#include "http/request.h"
#include "http/response.h"

namespace headrace::http {

struct Service;

// The LoadSpec::source of every load over HTTP.
inline constexpr char kHttpSource[] = "Stream Load";

struct Report {
  int64_t id = 0;
  std::string label;
  absl::Time start = SteadyNow();
  uint64_t good_rows = 0;
  uint64_t bad_rows = 0;
  uint64_t unselected_rows = 0;  // Left out by the header "where".
  uint64_t bytes = 0;            // As they were sent.
  absl::Duration reading;
  absl::Duration committing;
  bool durable = true;
  bool visible = true;    // False if it has committed, and the wait for its publish has ended.
  std::string error_log;  // The first bad rows, a line each.
};

// The transaction routes spell Status in their own way, and Doris's clients parse the Message of a load that
// they prepare.
enum class Vocabulary { kLoad, kTwoPhaseLoad, kTransaction };

// HOST:PORT by which the client has reached the server, unless it could not stand in a URL.
std::string_view HostOf(const Service& service, const Request& request);
// The same with its scheme.
std::string UrlOf(const Service& service, const Request& request);

// Also keeps the error log for its ErrorURL. After a while, only users who may load `table` can read it.
Response ReplyWith(Service& service, const Request& request, const std::string& table, Report report,
                   const absl::Status& outcome, Vocabulary vocabulary);

// Counts a load or a transaction that has ended, and logs it if it failed.
void CountOutcome(Service& service, const Requester& requester, const std::string& table,
                  const Report& report, const absl::Status& outcome);

}  // namespace headrace::http
