// The life of a load's transaction. load_scan.cc has what happens between Begin and Commit.
#include "server/core/load.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "sink/errors.h"

namespace headrace::server {

Load::Load(Context& context, Owner& owner, LoadSpec spec, Watchdog::Moment received, Events events)
    : context_(context),
      owner_(owner),
      events_(std::move(events)),
      received_(received),
      began_(SteadyNow()),
      transaction_(*context.sink, context.capabilities,
                   {.spec = std::move(spec),
                    .budget = context.sink_budget,
                    .max_writers = context.options.tasks_per_load,
                    .stop = stop_.get_token()}) {}

void Load::RunJob(std::function<void()> job) {
  ++jobs_;
  context_.RunJob([this, self = shared_from_this(), job = std::move(job)] {
    job();
    --jobs_;
    Step();
  });
}

void Load::RunAs(Caller& caller, std::function<void()> job) {
  caller.state = Caller::State::kBusy;
  if (!caller.waker) {
    // Through the mailbox: the sink may call it under its own locks, from inside our call, or after we are
    // gone.
    caller.waker = [mailbox = context_.mailbox, weak = weak_from_this(), &caller] {
      mailbox.Post([weak, &caller] {
        const auto self = weak.lock();
        if (self == nullptr) return;
        caller.woken = true;
        if (caller.state == Caller::State::kParked) caller.state = Caller::State::kIdle;
        self->Step();
      });
    };
  }
  RunJob([&caller, job = std::move(job)] {
    job();
    if (caller.state == Caller::State::kBusy) caller.state = Caller::State::kIdle;
  });
}

absl::Status Load::CallSink(Caller& caller, const std::function<absl::Status()>& call) {
  while (true) {
    caller.woken = false;
    caller.in_sink_since = SteadyNow();
    absl::Status status = context_.Unlocked(call);
    caller.in_sink_since = absl::InfiniteFuture();
    if (!IsBlocked(status)) return status;
    ++context_.stats.sink_waits;
    if (caller.woken && !concluded()) continue;
    caller.state = Caller::State::kParked;
    return status;
  }
}

absl::Time Load::in_sink_since() const {
  absl::Time oldest = control_.in_sink_since;
  for (const Task& task : tasks_) oldest = std::min(oldest, task.in_sink_since);
  return oldest;
}

LoadActivity Load::Describe() const {
  LoadActivity load = ActivityOf(spec());
  load.time = WallNow() - (SteadyNow() - began_);
  load.waiting_for = WaitingFor();
  if (intake_) {
    load.rows = intake_->rows();
    load.bytes = intake_->bytes();
  }
  return load;
}

std::string Load::WaitingFor() const {
  if (phase_ == Phase::kQueued) return "earlier loads to finish";
  if (phase_ == Phase::kBeginning) return "its table";
  if (phase_ != Phase::kRunning) return "its commit";
  if (is_abandoned()) return "its client to connect again";
  const auto is_writing = [](const Task& task) { return task.state != Caller::State::kIdle; };
  if (std::ranges::any_of(tasks_, is_writing)) return "its rows to be written";
  if (intake_->needs_room()) return "memory";
  if (const std::optional<uint64_t> batch = intake_->missing_batch())
    return absl::StrCat("batch ", *batch, " from its client");
  return "rows from its client";
}

void Load::Begin() {
  phase_ = Phase::kBeginning;
  holds_insert_ = true;
  Step();
}

void Load::Step() {
  const bool control_is_idle = control_.state == Caller::State::kIdle;
  if (phase_ == Phase::kBeginning && control_is_idle) RunAs(control_, [this] { RunBegin(); });
  if (phase_ == Phase::kRunning) StepRunning();
  if ((phase_ == Phase::kClosing && jobs_ == 0) || (phase_ == Phase::kCommitting && control_is_idle)) {
    RunAs(control_, [this] { RunCommit(); });
  } else if (phase_ == Phase::kCommitting && halted_ && control_.state == Caller::State::kParked) {
    failure_ = sink::StoppedWhileCommitting();
    Conclude({failure_});
  }
  if (phase_ == Phase::kEnding && jobs_ == 0) {
    phase_ = Phase::kGone;
    RunJob([this] { RunEnd(); });
  }
}

void Load::Tick(absl::Time now) {
  // The commit would fail for this anyway. Failing now frees the label, and spares the sender the rest.
  if (const absl::Status awake = received_.CheckNotFrozenSince(); !awake.ok()) Fail(awake);
  if (const auto tick = events_.tick) tick(now);  // A copy, since it may end the load.
}

void Load::RunBegin() {
  if (phase_ != Phase::kBeginning) return;
  // The sender has not yet said whether it will commit or prepare. And it has sent nothing, so whatever is
  // stored is a duplicate to it: the attempt has no id.
  const Attempt repeat{
      .receipt = {.label = spec().label}, .fingerprint = spec().fingerprint, .prepares = true};
  std::optional<sink::Ending> earlier;
  const absl::Status status = CallSink(control_, [&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(earlier,
                              sink::LookUpOutcome(*context_.sink, context_.capabilities, spec(), repeat));
    return earlier ? absl::OkStatus() : transaction_.Begin(control_.waker);
  });
  if (phase_ != Phase::kBeginning || IsBlocked(status)) return;
  if (!status.ok()) return Fail(status);
  if (earlier) return Conclude(*std::move(earlier));

  const Concurrency concurrency = transaction_.concurrency();
  const bool ordered = spec().order != Order::kUnordered && concurrency != Concurrency::kUnordered;
  intake_.emplace(context_.ledger, ordered, context_.options.batch_bytes);
  const size_t writers = concurrency == Concurrency::kSerial ? 1 : context_.options.tasks_per_load;
  for (size_t i = 0; i < writers; ++i) tasks_.emplace_back().writer = i;
  phase_ = Phase::kRunning;
  events_.opened();
}

void Load::RunCommit() {
  if (phase_ == Phase::kClosing) {
    phase_ = Phase::kCommitting;
    commit_began_ = SteadyNow();
  }
  if (phase_ != Phase::kCommitting) return;
  const Totals& totals = intake_->totals();
  const Attempt attempt{.receipt = {.label = spec().label,
                                    .rows = totals.rows,
                                    .bytes = totals.bytes,
                                    .attempt = spec().attempt},
                        .fingerprint = totals.fingerprint.empty() ? spec().fingerprint : totals.fingerprint,
                        .prepares = totals.prepare_for.has_value()};
  PendingLoad load{.receipt = attempt.receipt,
                   .fingerprint = attempt.fingerprint,
                   .position = spec().position,
                   .keep_label = spec().keep_label,
                   .requester = spec().requester,
                   .source = spec().source};
  std::optional<absl::Time> prepare_until;
  if (totals.prepare_for) prepare_until = WallNow() + *totals.prepare_for;

  sink::Ending ending;
  const absl::Status status = CallSink(control_, [&] {
    absl::Status committed = transaction_.Commit({&load, 1}, prepare_until, received_, control_.waker);
    if (!IsBlocked(committed)) ending = transaction_.EndingOf(attempt, committed, load);
    return committed;
  });
  if (IsBlocked(status)) return;
  failure_ = status;
  if (ending.result.ok() && !ending.result->duplicate) {
    ingest::TableStats& stats = context_.activity.StatsOf(spec().table);
    const absl::Time now = SteadyNow();
    stats.rows += ending.result->rows;
    stats.streams.Add(now - began_);
    stats.commits.Add(now - commit_began_);
  }
  Conclude(std::move(ending));
}

void Load::Fail(const absl::Status& cause) {
  if (phase_ >= Phase::kCommitting) return;
  failure_ = ingest::FailureFrom(cause);
  Conclude({failure_});
  Step();
}

void Load::Halt(const absl::Status& cause) {
  halted_ = true;
  Fail(cause);
  context_.RequestStop(stop_);
  Step();
}

void Load::Conclude(sink::Ending ending) {
  phase_ = Phase::kEnding;
  if (intake_) intake_->Close();
  if (!failure_.ok()) context_.RequestStop(stop_);
  owner_.OnConcluded(*this, std::move(ending), std::exchange(events_, {}).ended);
}

void Load::RunEnd() {
  const absl::Status status = context_.Unlocked([this] {
    for (Task& task : tasks_) task.batch.reset();
    spill_.reset();
    return transaction_.End(failure_);
  });
  if (!status.ok()) context_.Log(LogLevel::kError, MessageOf(status));
  owner_.OnGone(*this);
}

}  // namespace headrace::server
