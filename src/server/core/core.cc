#include "server/core/core.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "ingest/limits.h"
#include "server/core/questions.h"
#include "sink/errors.h"

namespace headrace::server {
namespace {

// How long Stop waits for the sink's calls to return, once it has failed their loads.
constexpr absl::Duration kHaltTime = absl::Milliseconds(700);

// `table` is a LoadSpec or a TableLoad.
absl::Status CheckCapabilitiesForTable(const Capabilities& capabilities, const auto& table) {
  if (table.replace && !capabilities.replace) return sink::Lacks("replacing a table's rows");
  if (table.on_new_column == OnNewColumn::kAdd && !capabilities.add_columns)
    return sink::Lacks("adding columns");
  if (table.upsert && !capabilities.upsert) return sink::Lacks("upserts");
  if (table.recreate && !capabilities.recreate) return sink::Lacks("creating a table anew");
  if (!table.shape.empty() && !capabilities.shape)
    return sink::Lacks("giving a table a key, partitions or an order");
  return absl::OkStatus();
}

absl::Status CheckCapabilities(const Capabilities& capabilities, const LoadSpec& spec) {
  if (!spec.more_tables.empty() && !capabilities.transactions)
    return sink::Lacks("transactions of several tables");
  HEADRACE_RETURN_IF_ERROR(CheckCapabilitiesForTable(capabilities, spec));
  for (const TableLoad& more : spec.more_tables) {
    HEADRACE_RETURN_IF_ERROR(CheckCapabilitiesForTable(capabilities, more));
    if (more.position && !capabilities.table_positions)
      return sink::Lacks("a position for each table of a transaction");
  }
  if (!spec.replace_where.empty() && !capabilities.replace_where)
    return sink::Lacks("replacing the rows that meet a condition");
  if (!spec.parts.empty() && !capabilities.parts) return sink::Lacks("recording which files it has loaded");
  if (!spec.label_is_only_a_name && !capabilities.labels) {
    return sink::Lacks("labels, so a retry of " + Quoted(spec.label) +
                       " would load its rows again; leave the label out");
  }
  if (spec.position && !capabilities.positions) return sink::Lacks("positions");
  return absl::OkStatus();
}

bool AwaitsVisibility(const sink::Ending& ending) {
  return ending.result.ok() && !ending.result->visible && !ending.prepared;
}

}  // namespace

absl::Status Core::ClaimLabel(const LoadSpec& spec) {
  if (is_stopping_) return sink::ServerStopping();
  HEADRACE_RETURN_IF_ERROR(CheckCapabilities(context_.capabilities, spec));
  const auto running = by_label_.empty() ? by_label_.end() : by_label_.find({spec.table, spec.label});
  if (running == by_label_.end()) return absl::OkStatus();
  Load& earlier = *running->second;
  if (earlier.committing() || !earlier.is_abandoned()) return LabelInUse(spec.table, spec.label);
  earlier.Fail(absl::AbortedError("another load took the label over while this one had no connection"));
  return absl::OkStatus();
}

absl::Status Core::CheckCanOpen(const LoadSpec& spec) {
  HEADRACE_RETURN_IF_ERROR(ClaimLabel(spec));
  if (merger_.IsRunning(spec.table, spec.label)) return LabelInUse(spec.table, spec.label);
  if (const int limit = context_.options.max_streams; std::cmp_greater_equal(by_label_.size(), limit)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server is at its limit of ", limit, " open loads (max_streams)"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Load>> Core::Open(LoadSpec spec, Watchdog::Moment received,
                                                 Load::Events events) {
  if (absl::Status refusal = CheckCanOpen(spec); !refusal.ok()) {
    context_.activity.NoteFailure(ActivityOf(spec), refusal);
    return refusal;
  }
  Load::Owner& owner = *this;
  auto load = std::make_shared<Load>(context_, owner, std::move(spec), received, std::move(events));
  context_.BeginWork();
  loads_.emplace(load.get(), load);
  by_label_.emplace(std::pair(load->spec().table, load->spec().label), load.get());
  // Small loads that were answered before this one was sent must commit before it.
  merger_.AfterAnswered(load->spec(), [this, weak = std::weak_ptr(load)] {
    const std::shared_ptr<Load> waiting = weak.lock();
    if (waiting == nullptr || waiting->concluded()) return;
    context_.inserts.Acquire(waiting.get(), [waiting] { waiting->Begin(); });
  });
  return load;
}

std::optional<absl::StatusOr<Receipt>> Core::Submit(sink::SmallLoad&& load) {
  absl::Status status = ClaimLabel(load.spec);
  if (load.options.mode == MergeOptions::Mode::kAsync && !load.spec.more_tables.empty())
    status.Update(RefusedError("a transaction of several tables cannot be async"));
  if (!status.ok()) {
    context_.activity.NoteFailure(ActivityOf(load.spec), status);
    merger_.Release(load.charge);
    return status;
  }
  return merger_.Submit(std::move(load));
}

void Core::OnConcluded(Load& load, sink::Ending ending, decltype(Load::Events::ended) ended) {
  const LoadSpec& spec = load.spec();
  by_label_.erase({spec.table, spec.label});
  context_.inserts.Withdraw(&load);
  const absl::StatusOr<Receipt>& result = ending.result;
  context_.NoteOutcome(spec.table, spec.label, result.status());
  const std::string name = "load " + Quoted(spec.label) + " into " + Quoted(spec.table);
  if (!result.ok()) {
    ++context_.stats.loads_failed;
    context_.activity.NoteFailure(load.Describe(), result.status());
    context_.Log(absl::IsCancelled(result.status()) ? LogLevel::kInfo : LogLevel::kWarning,
                 name + " failed: " + MessageOf(result.status()));
  } else if (result->duplicate) {
    context_.Log(LogLevel::kInfo, name + " is a duplicate");
  } else {
    ++context_.stats.loads_committed;
    context_.Log(LogLevel::kInfo,
                 absl::StrCat(name, ending.prepared ? " prepared " : " committed ", result->rows, " rows"));
  }
  if (!AwaitsVisibility(ending)) return ended(ending);
  visibility_.Await(spec.table, *result, spec.visible_timeout,
                    [this, ended = std::move(ended)](Receipt receipt) {
                      const Context::Lock lock(context_);
                      ended({std::move(receipt)});
                    });
}

void Core::OnGone(Load& load) {
  if (load.holds_insert()) context_.inserts.Release();
  loads_.erase(&load);
  context_.EndWork();
}

LoadState Core::StateOf(const std::string& table, const std::string& label) {
  if (by_label_.contains({table, label}) || merger_.IsRunning(table, label)) {
    return {.phase = LoadState::Phase::kRunning};
  }
  return {.failure = context_.FailureOf(table, label)};
}

std::vector<LoadActivity> Core::ListLoads() const {
  std::vector<LoadActivity> loads;
  loads.reserve(by_label_.size());
  for (const auto& [name, load] : by_label_) loads.push_back(load->Describe());
  merger_.Describe(loads);
  visibility_.Describe(loads);
  std::ranges::stable_sort(loads, {}, &LoadActivity::time);
  std::ranges::copy(context_.activity.failures(), std::back_inserter(loads));
  return loads;
}

void Core::Ask(ingest::Question question, Watchdog::Moment received,
               std::function<void(absl::StatusOr<ingest::Answer>)> done) {
  using Kind = ingest::Question::Kind;
  if (question.kind == Kind::kListLoads) {
    // Not on a scan thread: operators ask just when all of those are stuck in the sink.
    context_.AfterUnlock([loads = ListLoads(), may_see = question.may_see, done = std::move(done)]() mutable {
      if (may_see) std::erase_if(loads, std::not_fn(may_see));
      done(ingest::Answer{.activity = std::move(loads)});
    });
    return;
  }
  // Read the server's state before asking the sink. In the other order, a load that committed in between
  // would be found in neither.
  const LoadState unstored =
      question.names.empty() ? LoadState() : StateOf(question.table, question.names[0]);
  context_.RunJob(
      [this, question = std::move(question), received, unstored, done = std::move(done)]() mutable {
        auto answer = context_.Unlocked([&]() -> absl::StatusOr<ingest::Answer> {
          HEADRACE_RETURN_IF_ERROR(ingest::CheckLimits(question));
          if (question.kind == Kind::kCommitPrepared || question.kind == Kind::kAbortPrepared)
            HEADRACE_RETURN_IF_ERROR(received.CheckNotFrozenSince());
          return AskSink(*context_.sink, question, unstored);
        });
        if (answer.ok() && !std::ranges::all_of(answer->receipts, &Receipt::visible))
          return AnswerWhenVisible(question.table, *std::move(answer), std::move(done));
        context_.Unlocked([&] { IgnoreExceptions([&] { done(std::move(answer)); }); });
      });
}

void Core::AnswerWhenVisible(const std::string& table, ingest::Answer answer,
                             std::function<void(absl::StatusOr<ingest::Answer>)> done) {
  struct Pending {
    ingest::Answer answer;
    std::function<void(absl::StatusOr<ingest::Answer>)> done;
    std::atomic<ptrdiff_t> waits;
  };
  const ptrdiff_t waits = std::ranges::count(answer.receipts, false, &Receipt::visible);
  const std::shared_ptr<Pending> pending(new Pending{std::move(answer), std::move(done), waits});
  for (Receipt& receipt : pending->answer.receipts) {
    if (receipt.visible) continue;
    visibility_.Await(table, receipt, LoadSpec().visible_timeout, [pending, &receipt](Receipt later) {
      receipt = std::move(later);
      if (--pending->waits == 0) pending->done(pending->answer);
    });
  }
}

void Core::FindOutcome(std::string table, Attempt attempt, std::function<void(sink::Ending)> done) {
  context_.RunJob([this, table = std::move(table), attempt = std::move(attempt), done = std::move(done)] {
    const auto unknown = [&](const std::string& why) {
      return UnknownOutcomeError("the outcome of the load with the label " +
                                 Quoted(attempt.receipt.label, SIZE_MAX) +
                                 " is unknown: the server has lost track of it, and " + why);
    };
    // An absent label is no failure: the server that had the stream may be stopping, with its commit under
    // way.
    const absl::Status absent =
        unknown(context_.capabilities.labels
                    ? "its label has not committed so far; it is safe to retry with that label"
                    : "its sink does not store labels");
    sink::Ending ending = context_.Unlocked([&]() -> sink::Ending {
      const auto stored =
          sink::LookUpOutcome(*context_.sink, context_.capabilities, {.table = table}, attempt, absent);
      if (!stored.ok()) return {unknown("asking the sink failed: " + MessageOf(stored.status()))};
      return stored->value_or(sink::Ending{absent});
    });
    if (!AwaitsVisibility(ending)) return context_.Unlocked([&] { done(std::move(ending)); });
    visibility_.Await(table, *ending.result, LoadSpec().visible_timeout,
                      [done](Receipt receipt) { done({std::move(receipt)}); });
  });
}

void Core::Tick(absl::Time now) {
  for (const auto& [key, load] : loads_) load->Tick(now);
  context_.buffers->Trim();
}

ServerStats Core::Stats() {
  ServerStats stats = context_.stats;
  stats.open_loads = loads_.size();
  stats.memory_used = context_.ledger.used() + context_.sink_budget->used();
  stats.memory_peak = std::max({stats.memory_peak, context_.ledger.peak(), stats.memory_used});
  stats.spill_used = context_.ledger.spill_used();
  const absl::Time now = SteadyNow();
  stats.small_load_wait = merger_.LongestWait(now);
  for (const auto& [key, load] : loads_)
    stats.longest_sink_call = std::max(stats.longest_sink_call, now - load->in_sink_since());
  return stats;
}

bool Core::Stop(absl::Duration grace) {
  is_stopping_ = true;
  // Also stop waiting once halted: another thread may meanwhile call Stop with a shorter grace.
  context_.Await(grace, [this] { return context_.is_idle() || is_halted_; });
  is_halted_ = true;
  context_.NoteChange();
  for (const auto& [key, load] : loads_) load->Halt(sink::ServerStopping());
  merger_.Halt();
  visibility_.Halt();
  return context_.Await(kHaltTime, [this] { return context_.is_idle(); });
}

}  // namespace headrace::server
