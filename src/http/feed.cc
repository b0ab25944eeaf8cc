#include "http/feed.h"

#include "base/outcome.h"
#include "base/text.h"
#include "headrace/columnar.h"
#include "http/report.h"
#include "http/service.h"

namespace headrace::http {

namespace {

// The sink never sees a column that is ignored.
OnNewColumn SinkRuleFor(const TableInfo& table, const LoadOptions& options) {
  return table.OnNewColumnFor(options) == OnNewColumn::kAdd ? OnNewColumn::kAdd : OnNewColumn::kFail;
}

// As in StarRocks and Doris, an upsert replaces the whole row unless a header says otherwise.
MissingColumns MissingColumnsFor(const LoadOptions& options) {
  return options.update == LoadOptions::Update::kWholeRows ? MissingColumns::kDefault : MissingColumns::kKeep;
}

}  // namespace

LoadSpec SpecFor(const Requester& requester, const TableInfo& table, const std::string& label,
                 const LoadOptions& options) {
  return {.table = table.name(),
          .format = std::string(kArrowFormat),
          .label = label,
          .create_if_missing = !table.exists(),
          .on_new_column = SinkRuleFor(table, options),
          .visible_timeout = std::min(options.timeout, LoadSpec().visible_timeout),
          .label_is_only_a_name = options.label.empty(),
          .missing_columns = MissingColumnsFor(options),
          .upsert = options.upsert,
          .source = kHttpSource,
          .requester = requester};
}

absl::Status FitSpecToBody(const TableInfo& table, const std::string& schema, const LoadOptions& options,
                           LoadSpec& spec) {
  if (spec.schema.empty()) {
    spec.schema = schema;
    spec.on_new_column = SinkRuleFor(table, options);
    spec.missing_columns = MissingColumnsFor(options);
    spec.upsert = options.upsert;
  }
  if (schema != spec.schema)
    return RefusedError("the loads of a transaction must all fill the same columns of the table");
  if (spec.missing_columns != MissingColumnsFor(options) || spec.upsert != options.upsert)
    return RefusedError("the loads of a transaction into one table must all be partial updates, or none");
  return absl::OkStatus();
}

Async<Receipt> CheckLabelWasFree(Service& service, Fiber& fiber, const std::string& table,
                                 const std::string& label, absl::StatusOr<Receipt> result) {
  if (result.ok() ? !result->duplicate : IsUnknownOutcome(result.status())) co_return result;
  if (absl::IsAlreadyExists(result.status()))
    co_return LabelTaken(label, {.phase = LoadState::Phase::kRunning});
  if (!result.ok() && !absl::IsFailedPrecondition(result.status())) co_return result;
  // A prepared load under this label shows as a duplicate or as FailedPrecondition. Ask which phase it is in.
  HEADRACE_CO_ASSIGN_OR_RETURN(const LoadState state,
                               co_await service.labels.Lookup(fiber, table, label, absl::InfiniteFuture()));
  if (!result.ok() && state.phase != LoadState::Phase::kPrepared) co_return result;
  if (state.phase != LoadState::Phase::kAbsent) co_return LabelTaken(label, state);
  co_return absl::AbortedError("another load had the label " + Quoted(label) +
                               " and has let go of it; retry");
}

Feed::Feed(Service& service, TableInfoPtr table, LoadSpec spec)
    : service_(service), table_(std::move(table)), spec_(std::move(spec)) {}

Step Feed::Open(Fiber& fiber, const std::string& schema, const LoadOptions& options, absl::Time deadline) {
  HEADRACE_CO_RETURN_IF_ERROR(FitSpecToBody(*table_, schema, options, spec_));
  if (stream_) co_return absl::OkStatus();
  HEADRACE_CO_RETURN_IF_ERROR(co_await OpenStream(fiber, deadline));
  // The table may have changed since it was described. Once the stream is open, the sink catches any change.
  co_return co_await service_.tables.CheckUnchanged(fiber, *table_, table_->AddsColumns(options), deadline);
}

Step Feed::OpenStream(Fiber& fiber, absl::Time deadline) {
  HEADRACE_CO_RETURN_IF_ERROR(service_.gate.AuthorizeOperations(spec_));
  using Opened = absl::StatusOr<std::unique_ptr<Stream>>;
  const auto open = [&](auto done) { service_.server.OpenStream(spec_, std::move(done)); };
  Opened opened = co_await fiber.Call<Opened>(deadline, open);
  absl::StatusOr<Receipt> first = Receipt();
  if (!opened.ok()) first = opened.status();
  if (opened.ok()) first = (*opened)->duplicate().value_or(Receipt());
  first = co_await CheckLabelWasFree(service_, fiber, table_->name(), spec_.label, first);
  HEADRACE_CO_RETURN_IF_ERROR(first.status());
  stream_ = *std::move(opened);
  producer_ = stream_->NewProducer();
  co_return absl::OkStatus();
}

Step Feed::Append(Fiber& fiber, std::vector<Chunk> chunks, absl::Time deadline) {
  for (const Chunk& chunk : chunks) {
    const auto append = [&](const Waker& waker) { return producer_->TryAppend(chunk, waker); };
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber.Retry(deadline, append));
  }
  co_return absl::OkStatus();
}

Async<Receipt> Feed::Finish(Fiber& fiber, std::optional<absl::Duration> keep_for) {
  absl::StatusOr<Receipt> result;
  const auto finish = [&](const Waker& waker) {
    result = keep_for ? stream_->TryPrepare(*keep_for, waker) : stream_->TryCommit(waker);
    return result.status();
  };
  const absl::Status waited = co_await fiber.Retry(absl::InfiniteFuture(), finish);
  if (IsBlocked(result.status())) co_return UnknownOutcomeOf(spec_.label, waited);
  co_return co_await CheckLabelWasFree(service_, fiber, table_->name(), spec_.label, result);
}

void Feed::Abort(const absl::Status& cause) {
  if (stream_) stream_->Abort(cause);
}

}  // namespace headrace::http
