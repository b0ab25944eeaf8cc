// PUT /api/DB/_stream_load_2pc, which ends a load with two_phase_commit, and POST /api/DB/TABLE/_cancel
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "http/routes.h"

namespace headrace::http {
namespace {

// Doris's clients read it as a map of strings, and try again after any code but 200.
Response TwoPhaseReply(bool succeeded, std::string_view message, int code = 200) {
  return JsonObject().Add("status", succeeded ? "Success" : "Fail").Add("msg", message).Finish(code);
}

// The label is empty if the number is unknown.
Async<NamedLoad> FindByNumber(const Exchange& exchange, uint64_t attempt) {
  Service& service = exchange.service;
  std::optional<NamedLoad> recent = service.attempts.Find(attempt);
  if (recent || attempt == 0 || !service.options.find_attempt) co_return recent.value_or(NamedLoad());

  const auto find = [&service, attempt]() -> absl::StatusOr<NamedLoad> {
    HEADRACE_ASSIGN_OR_RETURN(const auto found, service.options.find_attempt(attempt));
    return NamedLoad{found.first, found.second};
  };
  const absl::Time deadline = SteadyNow() + service.options.stall_timeout;
  co_return co_await exchange.fiber.RunOn<NamedLoad>(service.asker, "find_attempt", deadline, find);
}

// The clients tell the cases apart by these words.
Response WordVerdict(const Verdict& verdict, TransactionVerb verb, const TransactionName& name) {
  const uint64_t number = name.attempt != 0 ? name.attempt : verdict.found.receipt.attempt;
  const std::string subject =
      absl::StrCat("transaction [", number != 0 ? absl::StrCat(number) : name.label, "] ");
  const LoadState::Phase phase = verdict.found.phase;
  if (phase >= LoadState::Phase::kCommitted) {
    const char* const state = phase == LoadState::Phase::kVisible ? "VISIBLE" : "COMMITTED";
    return TwoPhaseReply(false, absl::StrCat(subject, "is already ", state, ", not pre-committed."));
  }

  const absl::Status& outcome = verdict.outcome;
  if (outcome.ok())
    return TwoPhaseReply(true, subject + (verb == TransactionVerb::kCommit ? "committed" : "aborted"));
  if (!verdict.found.failure.ok())
    return TwoPhaseReply(false, subject + "is already aborted: " + MessageOf(outcome));
  if (absl::IsNotFound(outcome)) return TwoPhaseReply(false, subject + "not found");
  const bool may_pass = !absl::IsInvalidArgument(outcome) && !absl::IsFailedPrecondition(outcome);
  return TwoPhaseReply(false, MessageOf(outcome), may_pass ? 503 : 200);
}

}  // namespace

int64_t NumberTwoPhaseLoad(Service& service, NamedLoad load) {
  // Random, so that servers need not agree on it. JSON parsers that have only doubles keep 53 bits.
  const uint64_t attempt = RandomNumber() >> 11 | 1;
  const size_t bytes = service.attempts.kEntryBytes + load.table.size() + load.label.size();
  service.attempts.Put(attempt, std::move(load), bytes);
  return static_cast<int64_t>(attempt);
}

Async<Response> FinishTwoPhaseLoad(const Exchange& exchange, const std::string& db) {
  const Request& request = exchange.request;
  const std::string_view operation = request.Header("txn_operation").value_or("");
  const bool commits = absl::EqualsIgnoreCase(operation, "commit");
  if (!commits && !absl::EqualsIgnoreCase(operation, "abort"))
    co_return TwoPhaseReply(false,
                            "the header \"txn_operation\" is commit or abort, not " + Quoted(operation));
  const TransactionVerb verb = commits ? TransactionVerb::kCommit : TransactionVerb::kRollback;

  TransactionName name = {.db = db, .label = std::string(request.Header("label").value_or(""))};
  if (const std::optional<std::string_view> number = request.Header("txn_id")) {
    if (!absl::SimpleAtoi(*number, &name.attempt) || name.attempt > INT64_MAX)
      co_return TwoPhaseReply(false, "the header \"txn_id\": " + Quoted(*number) + " is not a load's TxnId");
    HEADRACE_CO_ASSIGN_OR_RETURN(const NamedLoad load, co_await FindByNumber(exchange, name.attempt));
    if (load.label.empty())
      co_return TwoPhaseReply(false, absl::StrCat("transaction [", name.attempt, "] not found"));
    name.label = load.label;
    name.table = load.table;
  } else if (name.label.empty()) {
    co_return TwoPhaseReply(false, R"(the header "txn_id" or "label" must name the load)");
  }

  HEADRACE_CO_ASSIGN_OR_RETURN(const Verdict verdict, co_await Decide(exchange, verb, name));
  co_return verdict.redirect.value_or(WordVerdict(verdict, verb, name));
}

Async<Response> CancelLoad(const Exchange& exchange, const std::string& db, const std::string& table,
                           const std::string& label) {
  const TransactionName name = {.db = db, .label = label, .table = TableNameOf(db, table)};
  HEADRACE_CO_ASSIGN_OR_RETURN(const Verdict verdict,
                               co_await Decide(exchange, TransactionVerb::kRollback, name));
  const bool done = verdict.outcome.ok();
  co_return verdict.redirect.value_or(JsonObject()
                                          .Add("status", done ? "OK" : "FAILED")
                                          .Add("msg", done ? "Success" : MessageOf(verdict.outcome))
                                          .Finish());
}

}  // namespace headrace::http
