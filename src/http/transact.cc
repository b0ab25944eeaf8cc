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

absl::Status RolledBack() { return absl::CancelledError("the client rolled the transaction back"); }

// One request to a transaction. Until it is prepared, a transaction is an OpenTransaction in this process,
// and its requests take turns; other servers redirect them here. After that only the sink knows it, and it is
// found by its label.
class TransactionRequest {
 public:
  TransactionRequest(const Exchange& exchange, Verb verb, TransactionName name)
      : exchange_(exchange),
        service_(exchange.service),
        fiber_(exchange.fiber),
        verb_(verb),
        db_(std::move(name.db)),
        label_(std::move(name.label)),
        named_table_(std::move(name.table)),
        attempt_(name.attempt),
        options_(LoadOptions::Parse(exchange.request)) {
    if (verb == Verb::kBegin && label_.empty()) label_ = NewLabel();
    report_.label = label_;
    deadline_ = report_.start + (options_.ok() ? options_->timeout : LoadOptions().timeout);
  }

  Async<Response> Answer() {
    const absl::Status outcome = co_await Run();
    if (!denial_.ok()) co_return denial_;
    if (IsDenied(outcome)) co_return outcome;
    if (redirect_) co_return *redirect_;
    co_return ReplyWith(service_, exchange_.request, table_, std::move(report_), outcome,
                        Vocabulary::kTransaction);
  }

  Async<Verdict> Decide() {
    absl::Status outcome = co_await Run();
    if (!denial_.ok()) co_return denial_;
    co_return Verdict{std::move(outcome), std::move(found_), std::move(redirect_)};
  }

 private:
  absl::Status UseTable(const std::string& table) {
    table_ = table;
    return denial_ = table.empty() ? absl::OkStatus() : exchange_.Authorize(table);
  }

  absl::Status CheckBegunBy(const std::string& user) {
    if (user == exchange_.requester.user) return absl::OkStatus();
    return denial_ = absl::PermissionDeniedError("another user began the transaction " + Quoted(label_));
  }

  bool names_table() const { return !named_table_.ok() || !named_table_->empty(); }

  absl::StatusOr<std::string> NamedTable() const {
    return names_table() ? named_table_ : RefusedError("the header \"table\" is missing");
  }

  // Whether the request can be about this table. Native loads may have used its label on several tables, and
  // the header "table" then tells which one it means.
  bool MayMean(const std::string& table) const {
    return !names_table() || (!table.empty() && absl::EqualsIgnoreCase(named_table_.value_or(""), table));
  }

  Step Run() {
    if (db_.empty()) co_return RefusedError("the header \"db\" is missing");
    HEADRACE_CO_RETURN_IF_ERROR(TableNameOf(db_, db_).status());
    HEADRACE_CO_RETURN_IF_ERROR(Annotate(CheckLabel(label_), "the header \"label\""));
    // For a load, bad options end the transaction like any other failure.
    if (verb_ != Verb::kLoad) HEADRACE_CO_RETURN_IF_ERROR(options_.status());
    if (verb_ == Verb::kBegin) co_return co_await Begin();
    const std::shared_ptr<OpenTransaction> open = service_.transactions.Find(db_, label_);
    if (open && attempt_ == 0 && (verb_ == Verb::kLoad || !open->table || MayMean(open->table->name()))) {
      if (open->table) HEADRACE_CO_RETURN_IF_ERROR(UseTable(open->table->name()));
      HEADRACE_CO_RETURN_IF_ERROR(CheckBegunBy(open->user));
      if (!open->table && verb_ == Verb::kLoad)
        HEADRACE_CO_RETURN_IF_ERROR(UseTable(named_table_.value_or("")));
      HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());
      const absl::StatusOr<Reservation> turn = co_await fiber_.Reserve(open->turn, 1, deadline_);
      if (!turn.ok() && verb_ == Verb::kLoad) open->missed_load = true;
      HEADRACE_CO_RETURN_IF_ERROR(turn.status());
      if (!open->ended) co_return co_await RunInOpenTransaction(*open);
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
    if (!options_->many_tables) {
      HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
      HEADRACE_CO_RETURN_IF_ERROR(UseTable(name));
    }
    HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());

    const auto open = std::make_shared<OpenTransaction>();
    // The other servers are asked first: a transaction that leaves one of them is in the sink by then.
    const std::string url = UrlOf(service_, exchange_.request);
    HEADRACE_CO_ASSIGN_OR_RETURN(
        open->ownership,
        co_await service_.owners.Take(fiber_, db_, label_, url, exchange_.requester.user, deadline_));
    const Labels::Holder holder = {table_, exchange_.requester.user};
    HEADRACE_CO_ASSIGN_OR_RETURN(open->claim,
                                 co_await service_.labels.Take(fiber_, db_, label_, holder, deadline_));
    if (options_->many_tables) {
      open->spooled.emplace(service_);
    } else {
      HEADRACE_CO_ASSIGN_OR_RETURN(open->table, co_await service_.tables.Describe(fiber_, table_, deadline_));
      open->feed.emplace(service_, open->table,
                         SpecFor(exchange_.requester, *open->table, label_, *options_));
    }

    report_.id = service_.next_id++;
    open->user = exchange_.requester.user;
    open->db = db_;
    open->label = label_;
    open->parsing_headers = ParsingHeadersOf(exchange_.request);
    open->deadline = deadline_;
    open->idle_timeout = options_->idle_transaction_timeout;
    open->prepared_timeout = options_->prepared_timeout.value_or(kDefaultPreparedTimeout);
    open->first_table = table_;
    open->totals = report_;
    open->last_used = SteadyNow();
    co_return service_.transactions.Add(open);
  }

  Step RunInOpenTransaction(OpenTransaction& open) {
    report_.id = open.totals.id;
    deadline_ = std::min(deadline_, open.deadline);
    absl::Status outcome = RolledBack();
    if (verb_ != Verb::kRollback)
      outcome = co_await service_.owners.CheckStillOwned(fiber_, db_, label_, deadline_);
    if (outcome.ok() && verb_ == Verb::kLoad) {
      outcome = co_await Load(open);
      open.totals.good_rows += report_.good_rows;
      open.totals.bad_rows += report_.bad_rows;
      open.totals.bytes += report_.bytes;
      open.totals.reading += report_.reading;
      open.last_used = SteadyNow();
      if (outcome.ok()) co_return outcome;
    } else if (outcome.ok()) {
      outcome = co_await Finish(open);
      report_ = open.totals;
    }
    // A load that fails aborts its transaction, which could otherwise commit with rows missing.
    if (!outcome.ok() && open.feed) open.feed->Abort(outcome);
    service_.transactions.End(open, outcome);
    // The client's next request may go to another server.
    (co_await service_.owners.AwaitReleases(fiber_, deadline_)).IgnoreError();
    co_return verb_ == Verb::kRollback ? absl::OkStatus() : outcome;
  }

  Step Load(OpenTransaction& open) {
    HEADRACE_CO_RETURN_IF_ERROR(options_.status());
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
    if (!absl::EqualsIgnoreCase(name, table_)) {
      co_return RefusedError("the transaction began on table " + Quoted(table_) +
                             ", and can load no other; "
                             "to load several, begin it with \"transaction_type: multi\"");
    }
    const std::vector<std::string_view> given = ParsingHeadersOf(exchange_.request);
    for (const std::string_view header : open.parsing_headers) {
      if (std::ranges::count(given, header) == 0)
        co_return RefusedError("the header " + Quoted(header) +
                               " was given to begin, where it has no effect; give it to each load");
    }
    Upload upload(service_, exchange_.connection, *options_, deadline_, report_);
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload.ReadIfSmall());
    TableInfoPtr table = open.table;
    if (!table) {
      HEADRACE_CO_ASSIGN_OR_RETURN(table, co_await service_.tables.Describe(fiber_, name, deadline_));
      HEADRACE_CO_ASSIGN_OR_RETURN(
          table, open.spooled->Choose(table, SpecFor(exchange_.requester, *table, label_, *options_)));
      if (open.first_table.empty()) open.first_table = name;
    }

    HEADRACE_CO_RETURN_IF_ERROR(co_await upload.Begin(TableInfo::SeenBy(*options_, table)));
    HEADRACE_CO_ASSIGN_OR_RETURN(Upload::BatchPtr first, co_await upload.Next());
    ChunkTarget& target = open.table ? static_cast<ChunkTarget&>(*open.feed) : *open.spooled;
    co_return co_await upload.SendAll(target, std::move(first));
  }

  Step Finish(OpenTransaction& open) {
    if (open.missed_load)
      co_return absl::AbortedError("a load of the transaction ran out of time before it began");
    if (open.spooled) {
      HEADRACE_CO_RETURN_IF_ERROR(co_await open.spooled->SendTo(open.feed, fiber_, open.deadline));
    } else if (!open.feed->opened()) {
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
    if (MayMean(found.table) || (found.table.empty() && !found.state.failure.ok())) co_return found;
    HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, NamedTable());
    found.table = name;
    HEADRACE_CO_ASSIGN_OR_RETURN(found.state,
                                 co_await service_.labels.Lookup(fiber_, name, label_, deadline_));
    co_return found;
  }

  bool IsMeant(const LoadState& state) const {
    return attempt_ == 0 || state.phase == Phase::kAbsent || state.receipt.attempt == attempt_;
  }

  // Sets `redirect_` if the transaction is open on another server.
  Step FindOwner() {
    HEADRACE_CO_ASSIGN_OR_RETURN(const auto owner,
                                 co_await service_.owners.Find(fiber_, db_, label_, deadline_));
    if (!owner || owner->is_this_server) co_return absl::OkStatus();
    // The URL is what that user sent, so no other user's credentials may follow it.
    HEADRACE_CO_RETURN_IF_ERROR(CheckBegunBy(owner->user));
    redirect_ = ErrorResponse(307, "the transaction is open on " + owner->url);
    redirect_->location = owner->url + exchange_.request.target;
    co_return absl::OkStatus();
  }

  // For a transaction that is prepared, has ended, is on another server, or was never begun.
  Step RunWithoutOpenTransaction() {
    // First, since a transaction leaves its server only once the sink has it.
    if (attempt_ == 0) HEADRACE_CO_RETURN_IF_ERROR(co_await FindOwner());
    HEADRACE_CO_ASSIGN_OR_RETURN(Labels::Found found, co_await FindLabel());
    if (found.state.phase > Phase::kRunning) redirect_.reset();
    if (redirect_) co_return absl::OkStatus();
    HEADRACE_CO_RETURN_IF_ERROR(UseTable(found.table));
    HEADRACE_CO_RETURN_IF_ERROR(co_await RefuseBody());

    if (verb_ == Verb::kRollback && found.state.phase == Phase::kRunning && IsMeant(found.state)) {
      HEADRACE_CO_RETURN_IF_ERROR(
          co_await service_.labels.Cancel(fiber_, db_, label_, exchange_.requester.user, deadline_));
      HEADRACE_CO_ASSIGN_OR_RETURN(found, co_await FindLabel());
    }
    if (found.state.phase == Phase::kPrepared) {
      denial_ = service_.gate.AuthorizeEnding(exchange_.requester, found.table, found.state);
      HEADRACE_CO_RETURN_IF_ERROR(denial_);
    }
    if (IsMeant(found.state)) found_ = std::move(found.state);
    co_return co_await RunOnWhatWasFound();
  }

  Step RunOnWhatWasFound() {
    const LoadState& state = found_;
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
  const absl::StatusOr<std::string> named_table_;
  const uint64_t attempt_;
  const absl::StatusOr<LoadOptions> options_;
  absl::Time deadline_;
  std::string table_;
  absl::Status denial_;
  std::optional<Response> redirect_;
  LoadState found_;
  Report report_;
};

}  // namespace

Async<Response> Transact(const Exchange& exchange, TransactionVerb verb) {
  TransactionName name = {.db = std::string(exchange.request.Header("db").value_or("")),
                          .label = std::string(exchange.request.Header("label").value_or(""))};
  if (const auto table = exchange.request.Header("table")) name.table = TableNameOf(name.db, *table);
  TransactionRequest request(exchange, verb, std::move(name));
  co_return co_await request.Answer();
}

Async<Verdict> Decide(const Exchange& exchange, TransactionVerb verb, TransactionName name) {
  TransactionRequest request(exchange, verb, std::move(name));
  co_return co_await request.Decide();
}

}  // namespace headrace::http
