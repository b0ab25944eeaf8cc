// PUT /api/DB/TABLE/_stream_load
#include "base/clock.h"
#include "base/label.h"
#include "base/outcome.h"
#include "http/routes.h"
#include "http/upload.h"

namespace headrace::http {
namespace {

// A load in one request. If the body is one small batch, it is merged with other small loads. Otherwise it is
// streamed in a transaction of its own.
class SingleLoad {
 public:
  SingleLoad(const Exchange& exchange, const std::string& db, const std::string& table,
             const LoadOptions& options, Report& report)
      : service_(exchange.service),
        connection_(exchange.connection),
        fiber_(exchange.fiber),
        db_(db),
        table_(table),
        options_(options),
        report_(report),
        deadline_(report.start + options.timeout),
        upload_(std::in_place, service_, exchange.connection, options, deadline_, report) {}

  Step Run() {
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->ReadIfSmall());
    // A generated label is unique, so only one that the client gave needs a claim.
    Labels::Claim claim;
    if (!options_.label.empty()) {
      HEADRACE_CO_ASSIGN_OR_RETURN(
          claim, co_await service_.labels.Take(fiber_, db_, report_.label, table_, deadline_));
    }
    const absl::Status outcome = co_await Load();
    upload_.reset();
    if (feed_ && !outcome.ok()) feed_->Abort(outcome);
    service_.labels.Note(db_, report_.label, table_, outcome, /*stored=*/outcome.ok() && report_.durable);
    co_return outcome;
  }

 private:
  Step Load() {
    const bool arrived = upload_->arrived();
    absl::StatusOr<TableInfoPtr> described = co_await service_.tables.Describe(fiber_, table_, deadline_);
    if (absl::IsNotFound(described.status()) && options_.create_if_missing)
      described = TableInfo::Missing(table_);
    HEADRACE_CO_ASSIGN_OR_RETURN(const TableInfoPtr table, std::move(described));
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->Begin(table));
    HEADRACE_CO_ASSIGN_OR_RETURN(Upload::BatchPtr batch, co_await upload_->Next());

    if (batch && upload_->exhausted()) {
      HEADRACE_CO_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, upload_->Encode(*batch, SIZE_MAX));
      if (chunks.size() == 1 && chunks[0].size() <= service_.server.max_load_bytes()) {
        batch.reset();
        // The table was described before the body arrived, which may have taken long.
        if (!arrived)
          HEADRACE_CO_RETURN_IF_ERROR(
              co_await service_.tables.CheckUnchanged(fiber_, *table, options_, deadline_));
        HEADRACE_CO_RETURN_IF_ERROR(connection_.CheckAwake());
        co_return co_await Merge(*table, chunks[0]);
      }
    }
    feed_.emplace(service_, table, SpecFor(*table, report_.label, options_));
    HEADRACE_CO_RETURN_IF_ERROR(co_await upload_->SendAll(*feed_, std::move(batch)));
    HEADRACE_CO_RETURN_IF_ERROR(connection_.CheckAwake());
    upload_.reset();
    const absl::Time start = SteadyNow();
    const absl::StatusOr<Receipt> receipt = co_await feed_->Finish(fiber_, std::nullopt);
    report_.committing = SteadyNow() - start;
    report_.visible = !receipt.ok() || receipt->visible;
    co_return receipt.status();
  }

  Step Merge(const TableInfo& table, Chunk& chunk) {
    // The outer error means that the wait was cut short, and so the outcome is unknown. The inner is the
    // server's.
    using Answer = absl::StatusOr<std::optional<absl::StatusOr<Receipt>>>;
    const absl::Time start = SteadyNow();
    const auto load = [&](const auto& done) {
      const auto wrap = [done](absl::StatusOr<Receipt> result) {
        done(Answer(std::in_place, std::move(result)));
      };
      LoadSpec spec = SpecFor(table, report_.label, options_);
      spec.schema = upload_->schema();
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
  absl::Status outcome = options.status();
  if (outcome.ok()) {
    SingleLoad load(exchange, db, name, *options, report);
    outcome = co_await load.Run();
  }
  CountOutcome(exchange.service, name, report, outcome);
  co_return ReplyWith(exchange.service, exchange.request, name, std::move(report), outcome,
                      Vocabulary::kLoad);
}

}  // namespace headrace::http
