#include "sink/committer.h"

#include <algorithm>
#include <utility>

#include "base/demands.h"
#include "base/status.h"
#include "sink/errors.h"

namespace headrace::sink {
namespace {

Attempt AttemptOf(const SmallLoad& load) {
  return {.receipt = load.BareReceipt(), .fingerprint = load.spec.fingerprint, .in_doubt = load.in_doubt};
}

}  // namespace

bool CanMerge(const Capabilities& capabilities, const LoadSpec& spec) {
  // A sink that commits one load at a time can be given many as one, unless each has something to store.
  return capabilities.merged_commits || (!capabilities.labels && !spec.position);
}

Committer::Committer(Sink& sink, const Capabilities& capabilities, InsertContext context,
                     std::span<SmallLoad> loads)
    : sink_(sink), capabilities_(capabilities), context_(std::move(context)), todo_{loads} {}

Committer::Progress Committer::Step(const Reservation& reservation, const Waker& waker) {
  const std::span<SmallLoad> loads = todo_.back();
  if (!transaction_ && !capabilities_.merged_commits && AnswerIfStored(loads.front())) {
    todo_.pop_back();
    return {.finished = loads};
  }
  if (!transaction_) SetUpTransaction(loads);
  const absl::Status status = Run(loads, reservation, waker);
  if (IsBlocked(status)) return {.blocked = true};

  todo_.pop_back();
  batch_ = {};
  transaction_->End(status).IgnoreError();
  const bool splits = ShouldSplit(loads, status);
  if (splits) {
    todo_.push_back(loads.subspan(loads.size() / 2));
    todo_.push_back(loads.first(loads.size() / 2));
  } else {
    GiveResults(loads, status);
  }
  transaction_.reset();
  return splits ? Progress{.split = true} : Progress{.committed = status.ok(), .finished = loads};
}

bool Committer::AnswerIfStored(SmallLoad& load) {
  auto stored = LookUpOutcome(sink_, capabilities_, load.spec, AttemptOf(load));
  if (stored.ok() && !stored->has_value()) return false;
  load.result = stored.ok() ? std::move((*stored)->result) : stored.status();
  return true;
}

void Committer::SetUpTransaction(std::span<const SmallLoad> loads) {
  InsertContext context = context_;
  LoadSpec& spec = context.spec = loads.front().spec;
  spec.order = Order::kSerial;
  // Leave only what the loads have in common. Do so even for one load, so that the sink can tell it from a
  // stream, and keep what it works out for the next.
  if (loads.size() > 1 || (capabilities_.merged_commits && !CommitsAlone(spec))) {
    spec.label = spec.fingerprint = spec.source = spec.requester.address = "";
    spec.position.reset();
    spec.attempt = 0;
    spec.keep_label = false;
  }
  transaction_.emplace(sink_, capabilities_, std::move(context));
  stage_ = Stage::kBegin;

  pending_.clear();
  pending_.reserve(capabilities_.merged_commits ? loads.size() : 1);
  batch_.chunks.reserve(loads.size());
  for (const SmallLoad& load : loads) {
    if (pending_.empty() || capabilities_.merged_commits) {
      pending_.push_back({.receipt = {.label = load.spec.label, .attempt = load.spec.attempt},
                          .first_row = batch_.rows,
                          .fingerprint = load.spec.fingerprint,
                          .position = load.spec.position,
                          .keep_label = load.spec.keep_label,
                          .requester = load.spec.requester,
                          .source = load.spec.source});
    }
    if (load.chunk.rows == 0) continue;
    const size_t bytes = load.chunk.size();
    pending_.back().receipt.rows += load.chunk.rows;
    pending_.back().receipt.bytes += bytes;
    batch_.rows += load.chunk.rows;
    batch_.bytes += bytes;
    batch_.chunks.push_back(load.chunk);
  }
}

absl::Status Committer::Run(std::span<const SmallLoad> loads, const Reservation& reservation,
                            const Waker& waker) {
  const auto check_not_stopped = [&] {
    if (!context_.stop.stop_requested()) return absl::OkStatus();
    return transaction_->was_asked_to_commit() ? StoppedWhileCommitting() : ServerStopping();
  };
  HEADRACE_RETURN_IF_ERROR(check_not_stopped());
  if (stage_ == Stage::kBegin) {
    HEADRACE_RETURN_IF_ERROR(transaction_->Begin(waker));
    stage_ = batch_.rows > 0 ? Stage::kWrite : Stage::kCommit;
  }
  if (stage_ == Stage::kWrite) {
    batch_.reservation = reservation;
    HEADRACE_RETURN_IF_ERROR(transaction_->Write(0, batch_, waker));
    batch_ = {};
    HEADRACE_RETURN_IF_ERROR(transaction_->Close(0));
    stage_ = Stage::kCommit;
  }
  HEADRACE_RETURN_IF_ERROR(check_not_stopped());
  const auto oldest =
      std::ranges::min_element(loads, {}, [](const SmallLoad& load) { return load.received.time; });
  return transaction_->Commit(pending_, std::nullopt, oldest->received, waker);
}

bool Committer::ShouldSplit(std::span<const SmallLoad> loads, const absl::Status& status) const {
  if (loads.size() == 1) return false;
  // Don't split the group after Begin refuses it: the loads share one spec, so each half would be refused
  // too.
  if (absl::IsInvalidArgument(status)) return stage_ != Stage::kBegin;
  // A freeze of the process fails only the loads that arrived before it ended.
  const auto is_fresh = [](const SmallLoad& load) { return load.received.CheckNotFrozenSince().ok(); };
  return absl::IsAborted(status) && std::ranges::any_of(loads, is_fresh) &&
         !std::ranges::all_of(loads, is_fresh);
}

void Committer::GiveResults(std::span<SmallLoad> loads, const absl::Status& status) {
  if (pending_.size() == loads.size()) {
    for (size_t i = 0; i < loads.size(); ++i) {
      loads[i].result = transaction_->EndingOf(AttemptOf(loads[i]), status, pending_[i]).result;
    }
    return;
  }
  // The sink stores no labels, and saw all the loads as one.
  const PendingLoad& whole = pending_.front();
  for (SmallLoad& load : loads) {
    Receipt receipt = load.BareReceipt();
    receipt.snapshot = whole.receipt.snapshot;
    receipt.visible = whole.receipt.visible;
    receipt.metadata = whole.receipt.metadata;
    load.result = std::move(receipt);
    if (!status.ok() || !whole.status.ok()) load.result = status.ok() ? whole.status : status;
  }
}

}  // namespace headrace::sink
