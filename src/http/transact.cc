// /api/transaction/begin, load, prepare, commit and rollback
#include <algorithm>

#include <absl/strings/match.h>

#include "base/clock.h"
#include "base/label.h"
#include "base/text.h"
#include "http/routes.h"
#include "http/upload.h"

namespace headrace::http {
namespace {

using Phase = LoadState::Phase;
using Verb = TransactionVerb;

constexpr absl::Duration kDefaultPreparedTimeout = absl::Hours(24);

absl::Status RolledBack() { return absl::CancelledError("the client rolled the transaction back"); }

// One request to a transaction. Until it is prepared, a transaction is an OpenTransaction in this process,
// and its requests take turns. After that only the sink knows it, and it is found by its label.
class TransactionRequest {
 public:
  TransactionRequest(const Exchange& exchange, Verb verb)
      : exchange_(exchange),
        service_(exchange.service),
        fiber_(exchange.fiber),
        verb_(verb),
        db_(exchange.request.Header("db").value_or("")),
        label_(exchange.request.Header("label").value_or("")),
        options_(LoadOptions::Parse(exchange.request)) {
    if (verb == Verb::kBegin && label_.empty()) label_ = NewLabel();
    report_.label = label_;
    deadline_ = report_.start + (options_.ok() ? options_->timeout : LoadOptions().timeout);
  }

  Async<Response> Answer() {
    const absl::Status outcome = co_await Run();
    if (!denial_.ok()) co_return denial_;
    co_return ReplyWith(service_, exchange_.request, table_, std::move(report_), outcome,
                        Vocabulary::kTransaction);
  }

 private:
  absl::Status UseTable(const std::string& table) {
    table_ = table;
    return denial_ = exchange_.Authorize(table);
  }

  absl::StatusOr<std::string> NamedTable() const {
    const std::optional<std::string_view> table = exchange_.request.Header("table");
    if (!table) return RefusedError("the header \"table\" is missing");
    return TableNameOf(db_, *table);
  }

  // Whether the request can be about this table. Native loads may have used its label on several tables, and
  // the header "table" then tells which one it means.
  bool MayMean(const std::string& table) const {
    return !exchange_.request.Header("table") ||
           (!table.empty() && absl::EqualsIgnoreCase(NamedTable().value_or(""), table));
  }

  Step Run() {
    if (db_.empty()) co_return RefusedError("the header \"db\" is missing");
    HEADRACE_CO_RETURN_IF_ERROR(TableNameOf(db_, db_).status());
    HEADRACE_CO_RETURN_IF_ERROR(Annotate(CheckLabel(label_), "the header \"label\""));
    // For a load, bad options end the transaction like any other failure.
    if (verb_ != Verb::kLoad) HEADRACE_CO_RETURN_IF_ERROR(options_.status());
    if (verb_ == Verb::kBegin) co_return co_await Begin();
    const std::shared_ptr<OpenTransaction> open = service_.transactions.Find(db_, label_);
    if (open && (verb_ == Verb::kLoad || MayMean(open->table->name()))) {
      HEADRACE_CO_RETURN_IF_ERROR(UseTable(open->table->name()));
      if (open->user != exchange_.user) {
        co_return denial_ =
            absl::PermissionDeniedError("another user began the transaction " + Quoted(label_));
      }
      HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());
      const absl::StatusOr<Reservation> turn = co_await fiber_.Reserve(open->turn, 1, deadline_);
      if (!turn.ok() && verb_ == Verb::kLoad) open->missed_load = true;
      HEADRACE_CO_RETURN_IF_ERROR(turn.status());
      if (open->feed) co_return co_await RunInOpenTransaction(*open);
    }
    co_return co_await RunWithoutOpenTransaction();
  }

  Step RefuseBody() {
    if (verb_ == Verb::kLoad || verb_ == Verb::kRollback) co_return absl::OkStatus();
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string_view piece,
                                 co_await exchange_.connection.ReadBody(deadline_));
    co_return piece.empty() ? absl::OkStatus()
                            : RefusedError("this request takes no body; rows go to /api/transaction/load");
  }

  Step Begin() {
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
    HEADRACE_CO_RETURN_IF_ERROR(UseTable(name));
    HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());
    const auto open = std::make_shared<OpenTransaction>();
    HEADRACE_CO_ASSIGN_OR_RETURN(open->claim,
                                 co_await service_.labels.Take(fiber_, db_, label_, name, deadline_));
    HEADRACE_CO_ASSIGN_OR_RETURN(open->table, co_await service_.tables.Describe(fiber_, name, deadline_));
    report_.id = service_.next_id++;
    open->user = exchange_.user;
    open->db = db_;
    open->label = label_;
    open->parsing_headers = ParsingHeadersOf(exchange_.request);
    open->deadline = deadline_;
    open->idle_timeout = options_->idle_transaction_timeout;
    open->prepared_timeout = options_->prepared_timeout.value_or(kDefaultPreparedTimeout);
    open->feed.emplace(service_, open->table, SpecFor(*open->table, label_, *options_));
    open->totals = report_;
    open->last_used = SteadyNow();
    co_return service_.transactions.Add(open);
  }

  Step RunInOpenTransaction(OpenTransaction& open) {
    report_.id = open.totals.id;
    deadline_ = std::min(deadline_, open.deadline);
    absl::Status outcome = RolledBack();
    if (verb_ == Verb::kLoad) {
      outcome = co_await Load(open);
      open.totals.good_rows += report_.good_rows;
      open.totals.bad_rows += report_.bad_rows;
      open.totals.bytes += report_.bytes;
      open.totals.reading += report_.reading;
      open.last_used = SteadyNow();
      if (outcome.ok()) co_return outcome;
    } else if (verb_ != Verb::kRollback) {
      outcome = co_await Finish(open);
      report_ = open.totals;
    }
    // A load that fails aborts its transaction, which could otherwise commit with rows missing.
    if (!outcome.ok()) open.feed->Abort(outcome);
    service_.transactions.End(open, outcome);
    co_return verb_ == Verb::kRollback ? absl::OkStatus() : outcome;
  }

  Step Load(OpenTransaction& open) {
    HEADRACE_CO_RETURN_IF_ERROR(options_.status());
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
    if (!absl::EqualsIgnoreCase(name, table_)) {
      co_return RefusedError("the transaction began on table " + Quoted(table_) + ", and can load no other");
    }
    const std::vector<std::string_view> given = ParsingHeadersOf(exchange_.request);
    for (const std::string_view header : open.parsing_headers) {
      if (std::ranges::count(given, header) == 0)
        co_return RefusedError("the header " + Quoted(header) +
                               " was given to begin, where it has no effect; give it to each load");
    }
    Upload upload(service_, exchange_.connection, *options_, deadline_, report_);
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload.ReadIfSmall());
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload.Begin(open.table));
    HEADRACE_CO_ASSIGN_OR_RETURN(Upload::BatchPtr first, co_await upload.Next());
    co_return co_await upload.SendAll(*open.feed, std::move(first));
  }

  Step Finish(OpenTransaction& open) {
    if (open.missed_load)
      co_return absl::AbortedError("a load of the transaction ran out of time before it began");
    if (!open.feed->opened()) {
      HEADRACE_CO_ASSIGN_OR_RETURN(const BodyColumnsPtr columns, open.table->MapText({}));
      HEADRACE_CO_RETURN_IF_ERROR(co_await open.feed->Open(fiber_, columns->encoded, {}, deadline_));
    }
    std::optional<absl::Duration> keep_for;
    if (verb_ == Verb::kPrepare) keep_for = options_->prepared_timeout.value_or(open.prepared_timeout);
    const absl::StatusOr<Receipt> receipt = co_await open.feed->Finish(fiber_, keep_for);
    open.totals.committing = SteadyNow() - report_.start;
    open.totals.visible = keep_for || !receipt.ok() || receipt->visible;
    co_return receipt.status();
  }

  Async<Labels::Found> FindLabel() {
    HEADRACE_CO_ASSIGN_OR_RETURN(Labels::Found found,
                                 co_await service_.labels.Find(fiber_, db_, label_, deadline_));
    if (MayMean(found.table)) co_return found;
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
    found.table = name;
    HEADRACE_CO_ASSIGN_OR_RETURN(found.state,
                                 co_await service_.labels.Lookup(fiber_, name, label_, deadline_));
    co_return found;
  }

  // For a transaction that is prepared, has ended, or was never begun.
  Step RunWithoutOpenTransaction() {
    HEADRACE_CO_ASSIGN_OR_RETURN(const Labels::Found found, co_await FindLabel());
    if (!found.table.empty()) HEADRACE_CO_RETURN_IF_ERROR(UseTable(found.table));
    HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());
    const LoadState& state = found.state;
    const std::string subject = "the transaction " + Quoted(label_);
    if (state.phase == Phase::kAbsent && state.failure.ok()) {
      co_return absl::NotFoundError(subject +
                                    " does not exist: it was never begun, has expired, or was not "
                                    "prepared before the server restarted");
    }
    if (state.phase == Phase::kAbsent) {
      co_return verb_ == Verb::kRollback ? absl::OkStatus()
                                         : Annotate(state.failure, subject + " was aborted");
    }
    if (state.phase == Phase::kRunning) {
      co_return absl::FailedPreconditionError("the label " + Quoted(label_) +
                                              " is in use by another request");
    }
    const bool prepared = state.phase == Phase::kPrepared;
    if (verb_ == Verb::kLoad || (verb_ == Verb::kRollback && !prepared)) {
      co_return absl::FailedPreconditionError(subject +
                                              (prepared ? " is already prepared" : " has already committed"));
    }
    if (verb_ == Verb::kRollback) co_return co_await AbortPrepared();
    report_.good_rows = state.receipt.rows;
    report_.visible = state.phase != Phase::kCommitted;
    if (verb_ == Verb::kCommit && prepared) co_return co_await CommitPrepared();
    co_return absl::OkStatus();
  }

  Step CommitPrepared() {
    HEADRACE_CO_RETURN_IF_ERROR(exchange_.connection.CheckAwake());
    const auto commit = [&](auto done) { service_.server.CommitPrepared(table_, {label_}, std::move(done)); };
    const auto receipts =
        co_await fiber_.Call<absl::StatusOr<std::vector<Receipt>>>(absl::InfiniteFuture(), commit);
    report_.committing = SteadyNow() - report_.start;
    if (absl::IsUnavailable(receipts.status()))
      co_return Annotate(receipts.status(), "repeat the commit, whose outcome is unknown");
    report_.visible = !receipts.ok() || receipts->empty() || receipts->front().visible;
    co_return receipts.status();
  }

  Step AbortPrepared() {
    const auto abort = [&](auto done) { service_.server.AbortPrepared(table_, label_, std::move(done)); };
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_.Call<absl::Status>(deadline_, abort));
    service_.labels.Note(db_, label_, table_, RolledBack(), /*stored=*/false);
    co_return absl::OkStatus();
  }

  const Exchange& exchange_;
  Service& service_;
  Fiber& fiber_;
  const Verb verb_;
  const std::string db_;
  std::string label_;
  const absl::StatusOr<LoadOptions> options_;
  absl::Time deadline_;
  std::string table_;
  absl::Status denial_;
  Report report_;
};

}  // namespace

Async<Response> Transact(const Exchange& exchange, TransactionVerb verb) {
  TransactionRequest request(exchange, verb);
  co_return co_await request.Answer();
}

}  // namespace headrace::http
