// PUT /api/DB/TABLE/_stream_load
#include <absl/strings/match.h>

#include "base/clock.h"
#include "base/label.h"
#include "base/outcome.h"
#include "http/routes.h"
#include "http/upload.h"

namespace headrace::http {
namespace {

// A load in one request. If the body is one small batch, it is merged with other small loads. Otherwise it is
// streamed in a transaction of its own, as is one that is to be prepared.
class SingleLoad {
 public:
  SingleLoad(const Exchange& exchange, const std::string& db, const std::string& table,
             const LoadOptions& options, Report& report)
      : service_(exchange.service),
        connection_(exchange.connection),
        fiber_(exchange.fiber),
        requester_(exchange.requester),
        db_(db),
        table_(table),
        options_(options),
        report_(report),
        deadline_(report.start + options.timeout),
        upload_(std::in_place, service_, exchange.connection, options, deadline_, report) {}

  Step Run() {
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->ReadIfSmall());
    // A generated label is unique, so it needs a claim only for an abort to find the load.
    Labels::Claim claim;
    if (!options_.label.empty() || options_.two_phase) {
      const Labels::Holder holder = {table_, requester_.user, attempt(), fiber_.shared_from_this()};
      HEADRACE_CO_ASSIGN_OR_RETURN(
          claim, co_await service_.labels.Take(fiber_, db_, report_.label, holder, deadline_));
    }

    const absl::Status outcome = co_await Load();
    upload_.reset();
    if (feed_ && !outcome.ok()) feed_->Abort(outcome);
    service_.labels.Note(db_, report_.label, table_, outcome, /*stored=*/outcome.ok() && report_.durable);
    co_return outcome;
  }

 private:
  uint64_t attempt() const { return options_.two_phase ? report_.id : 0; }

  Step Load() {
    const bool arrived = upload_->arrived();
    absl::StatusOr<TableInfoPtr> described = co_await service_.tables.Describe(fiber_, table_, deadline_);
    if (absl::IsNotFound(described.status()) && options_.create_if_missing)
      described = TableInfo::Missing(table_);
    HEADRACE_CO_RETURN_IF_ERROR(described.status());
    const TableInfoPtr table = TableInfo::SeenBy(options_, *std::move(described));
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->Begin(table));
    HEADRACE_CO_ASSIGN_OR_RETURN(Upload::BatchPtr batch, co_await upload_->Next());

    if (batch && upload_->exhausted() && !options_.two_phase) {
      HEADRACE_CO_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, upload_->Encode(*batch, SIZE_MAX));
      if (chunks.size() == 1 && chunks[0].size() <= service_.server.max_load_bytes()) {
        batch.reset();
        // The table was described before the body arrived, which may have taken long.
        if (!arrived)
          HEADRACE_CO_RETURN_IF_ERROR(co_await service_.tables.CheckUnchanged(
              fiber_, *table, table->AddsColumns(options_), deadline_));
        HEADRACE_CO_RETURN_IF_ERROR(connection_.CheckAwake());
        co_return co_await Merge(*table, chunks[0]);
      }
    }
    LoadSpec spec = SpecFor(requester_, *table, report_.label, options_);
    spec.attempt = attempt();
    feed_.emplace(service_, table, std::move(spec));
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->SendAll(*feed_, std::move(batch)));
    HEADRACE_CO_RETURN_IF_ERROR(connection_.CheckAwake());
    upload_.reset();
    const absl::Time start = SteadyNow();
    std::optional<absl::Duration> keep_for;
    if (options_.two_phase) keep_for = options_.prepared_timeout.value_or(kDefaultPreparedTimeout);
    const absl::StatusOr<Receipt> receipt = co_await feed_->Finish(fiber_, keep_for);
    report_.committing = SteadyNow() - start;
    report_.visible = keep_for || !receipt.ok() || receipt->visible;
    co_return receipt.status();
  }

  Step Merge(const TableInfo& table, Chunk& chunk) {
    // The outer error means that the wait was cut short, and so the outcome is unknown. The inner is the
    // server's.
    using Answer = absl::StatusOr<std::optional<absl::StatusOr<Receipt>>>;
    LoadSpec spec = SpecFor(requester_, table, report_.label, options_);
    spec.schema = upload_->schema();
    HEADRACE_CO_RETURN_IF_ERROR(service_.gate.AuthorizeOperations(spec));
    const absl::Time start = SteadyNow();
    const auto load = [&](const auto& done) {
      const auto wrap = [done](absl::StatusOr<Receipt> result) {
        done(Answer(std::in_place, std::move(result)));
      };
      service_.server.Load(std::move(spec), chunk, options_.merge, wrap);
      // The chunk now counts against the server's memory.
      chunk = {};
      upload_.reset();
    };
    Answer answer = co_await fiber_.Call<Answer>(absl::InfiniteFuture(), load);
    report_.committing = SteadyNow() - start;
    if (!answer.ok()) co_return UnknownOutcomeOf(report_.label, answer.status());
    HEADRACE_CO_ASSIGN_OR_RETURN(
        const Receipt receipt,
        co_await CheckLabelWasFree(service_, fiber_, table_, report_.label, **std::move(answer)));
    report_.durable = receipt.durable;
    report_.visible = receipt.visible || !receipt.durable;
    co_return absl::OkStatus();
  }

  Service& service_;
  const Connection& connection_;
  Fiber& fiber_;
  const Requester& requester_;
  const std::string& db_;
  const std::string& table_;
  const LoadOptions& options_;
  Report& report_;
  const absl::Time deadline_;
  std::optional<Upload> upload_;  // Dropped before the commit, to free its memory.
  std::optional<Feed> feed_;
};

}  // namespace

Async<Response> StreamLoad(const Exchange& exchange, const std::string& db, const std::string& table) {
  HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, TableNameOf(db, table));
  HEADRACE_CO_RETURN_IF_ERROR(exchange.Authorize(name));
  Report report{.id = exchange.service.next_id++,
                .label = std::string(exchange.request.Header("label").value_or(""))};
  if (report.label.empty()) report.label = NewLabel();
  const absl::StatusOr<LoadOptions> options = LoadOptions::Parse(exchange.request);
  // Doris's clients check that the reply repeats this header, even if the load fails.
  const bool two_phase =
      absl::EqualsIgnoreCase(exchange.request.Header("two_phase_commit").value_or(""), "true");
  if (two_phase) report.id = NumberTwoPhaseLoad(exchange.service, {name, report.label});

  absl::Status outcome = options.status();
  if (outcome.ok()) {
    SingleLoad load(exchange, db, name, *options, report);
    outcome = co_await load.Run();
  }
  CountOutcome(exchange.service, exchange.requester, name, report, outcome);
  if (IsDenied(outcome)) co_return outcome;
  co_return ReplyWith(exchange.service, exchange.request, name, std::move(report), outcome,
                      two_phase ? Vocabulary::kTwoPhaseLoad : Vocabulary::kLoad);
}

}  // namespace headrace::http
