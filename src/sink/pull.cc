#include "headrace/pull.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/wait.h"
#include "sink/function_writer.h"

namespace headrace {
namespace {

// How many popped batches the engine may hold outside the server's memory; see Incoming.
constexpr int kLeastUncountedBatches = 256;

// Wakes every waiter. If only one were woken and it had gone away, the others would wait for ever.
void WakeAll(const std::vector<Waker>& wakers) {
  for (const Waker& waker : wakers) waker();
}

// A bounded queue of batches, from the server's one writer to the tasks of the engine that pulls the load. It
// goes through these states:
//
//   open      The server pushes, and the engine pops.
//   complete  The server has called Commit, which is blocked until the engine calls Finish.
//   drained   A Pop has reported the end of the batches, which tells the engine to commit.
//   finished  `outcome_` is set, by the engine or by an abort. This can happen in any state.
//
// Thread-safe. Wakers are called with no lock held.
class Exchange {
 public:
  explicit Exchange(InsertContext context) : context_(std::move(context)) {}

  const InsertContext& context() const { return context_; }

  absl::Status Push(Batch& batch, const Waker& waker) {
    MutexLock lock(mutex_);
    if (outcome_) return *outcome_;
    // A short queue leaves the backlog with the server, which can coalesce it and slow the client.
    if (std::ssize(batches_) >= context_.max_writers) {
      server_ = waker;
      return Blocked();
    }
    batches_.push_back(std::move(batch));
    const std::vector<Waker> poppers = std::exchange(poppers_, {});
    lock.Unlock();
    WakeAll(poppers);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Batch>> Pop(const Waker& waker) {
    MutexLock lock(mutex_);
    if (outcome_ && !outcome_->ok()) return *outcome_;
    if (outcome_ && !drained_) return absl::AlreadyExistsError("the load was finished as a duplicate");
    if (batches_.empty()) {
      drained_ |= complete_;
      if (complete_) return std::nullopt;
      if (waker) poppers_.push_back(waker);
      return Blocked();
    }
    std::optional<Batch> batch = std::move(batches_.front());
    batches_.pop_front();
    const Waker server = complete_ ? nullptr : std::exchange(server_, nullptr);
    lock.Unlock();
    if (absl::StatusOr<Reservation> place = uncounted_.TryReserve(1, {}); place.ok())
      batch->reservation = *std::move(place);
    if (server) server();
    return batch;
  }

  absl::Status Commit(PendingLoad& load, const Waker& waker) {
    Receipt& receipt = load.receipt;
    MutexLock lock(mutex_);
    if (outcome_) {
      if (receipt_.duplicate) receipt = receipt_;
      receipt.snapshot = receipt_.snapshot;
      receipt.visible = receipt_.visible;
      receipt.metadata = receipt_.metadata;
      return *outcome_;
    }
    complete_ = true;
    fingerprint_ = load.fingerprint;
    server_ = waker;
    const std::vector<Waker> poppers = std::exchange(poppers_, {});
    lock.Unlock();
    WakeAll(poppers);
    return Blocked();
  }

  void Finish(absl::Status outcome, Receipt receipt) {
    MutexLock lock(mutex_);
    if (outcome_) return;
    if (IsBlocked(outcome) || (outcome.ok() && !receipt.duplicate && !(complete_ && batches_.empty()))) {
      outcome = absl::FailedPreconditionError("the engine finished the load before the end of its batches");
    }
    outcome_ = std::move(outcome);
    receipt_ = std::move(receipt);
    const std::deque<Batch> dropped = std::exchange(batches_, {});
    std::vector<Waker> wakers = std::exchange(poppers_, {});
    if (server_) wakers.push_back(std::exchange(server_, nullptr));
    lock.Unlock();
    WakeAll(wakers);
  }

  // Whether the engine has been told to commit.
  bool drained() {
    const MutexLock lock(mutex_);
    return drained_;
  }

  std::string fingerprint() {
    const MutexLock lock(mutex_);
    return fingerprint_;
  }

 private:
  const InsertContext context_;
  Budget uncounted_{
      static_cast<size_t>(std::max(kLeastUncountedBatches, context_.max_writers))};  // In batches.
  Mutex mutex_;
  std::deque<Batch> batches_ ABSL_GUARDED_BY(mutex_);
  std::vector<Waker> poppers_ ABSL_GUARDED_BY(mutex_);
  Waker server_ ABSL_GUARDED_BY(mutex_);  // The waker of a blocked Write or Commit.
  bool complete_ ABSL_GUARDED_BY(mutex_) = false;
  bool drained_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
  Receipt receipt_ ABSL_GUARDED_BY(mutex_);
  std::string fingerprint_ ABSL_GUARDED_BY(mutex_) = context_.spec.fingerprint;
};

class PulledLoad final : public Incoming {
 public:
  explicit PulledLoad(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}
  ~PulledLoad() override {
    const char* const cause = "the engine dropped the load without Finish";
    exchange_->Finish(drained() ? UnknownOutcomeError(cause) : absl::AbortedError(cause), {});
  }

  const InsertContext& context() const override { return exchange_->context(); }
  absl::StatusOr<std::optional<Batch>> TryPopBatch(const Waker& waker) override {
    return exchange_->Pop(waker);
  }
  bool drained() const override { return exchange_->drained(); }
  std::string fingerprint() const override { return exchange_->fingerprint(); }
  void Finish(absl::Status outcome, Receipt receipt) override {
    exchange_->Finish(std::move(outcome), std::move(receipt));
  }

 private:
  std::shared_ptr<Exchange> exchange_;
};

class PushInsert final : public Insert {
 public:
  explicit PushInsert(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(std::bind_front(&Exchange::Push, exchange_.get()));
  }
  absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
    return exchange_->Commit(loads.front(), waker);
  }
  void Abort(const absl::Status& cause) override { exchange_->Finish(cause, {}); }

 private:
  std::shared_ptr<Exchange> exchange_;
};

}  // namespace

absl::StatusOr<std::optional<Batch>> Incoming::PopBatch(const std::stop_token& stop) {
  return WaitWhileBlocked(stop, [this](const Waker& waker) { return TryPopBatch(waker); });
}

// Pairs the server's calls of Begin with the engine's calls of TryAccept. A load begins only when the engine
// has asked for one. Until then it holds nothing, and is simply dropped if its client gives up.
struct PullSink::Backlog {
  Mutex mutex;
  std::deque<std::shared_ptr<Incoming>> begun ABSL_GUARDED_BY(mutex);
  bool is_asked_for ABSL_GUARDED_BY(mutex) = false;
  std::vector<Waker> acceptors ABSL_GUARDED_BY(mutex);
  int running_servers ABSL_GUARDED_BY(mutex) = 0;
  bool has_stopped ABSL_GUARDED_BY(mutex) = false;  // The last of those servers has.
  std::vector<std::pair<std::stop_token, Waker>> waiting ABSL_GUARDED_BY(mutex);
};

PullSink::PullSink() : backlog_(std::make_unique<Backlog>()) {}

PullSink::~PullSink() = default;

absl::StatusOr<std::shared_ptr<Incoming>> PullSink::TryAccept(const Waker& waker) {
  MutexLock lock(backlog_->mutex);
  if (backlog_->has_stopped) return absl::CancelledError("the server has stopped");
  if (!backlog_->begun.empty()) {
    std::shared_ptr<Incoming> load = std::move(backlog_->begun.front());
    backlog_->begun.pop_front();
    return load;
  }
  backlog_->is_asked_for = true;
  if (waker) backlog_->acceptors.push_back(waker);
  const auto waiting = std::exchange(backlog_->waiting, {});
  lock.Unlock();
  for (const auto& [stop, begin_again] : waiting) begin_again();
  return Blocked();
}

absl::StatusOr<std::shared_ptr<Incoming>> PullSink::Accept(const std::stop_token& stop) {
  return WaitWhileBlocked(stop, [this](const Waker& waker) { return TryAccept(waker); });
}

void PullSink::OnServerStart() {
  const MutexLock lock(backlog_->mutex);
  ++backlog_->running_servers;
  backlog_->has_stopped = false;
}

void PullSink::OnServerStop() {
  MutexLock lock(backlog_->mutex);
  if (--backlog_->running_servers > 0) return;
  backlog_->has_stopped = true;
  backlog_->is_asked_for = false;
  // The server has failed these loads already.
  const auto never_accepted = std::exchange(backlog_->begun, {});
  const std::vector<Waker> acceptors = std::exchange(backlog_->acceptors, {});
  lock.Unlock();
  WakeAll(acceptors);
}

absl::StatusOr<std::unique_ptr<Insert>> PullSink::Begin(const InsertContext& context, const Waker& waker) {
  MutexLock lock(backlog_->mutex);
  if (!std::exchange(backlog_->is_asked_for, false)) {
    std::erase_if(backlog_->waiting, [](const auto& load) { return load.first.stop_requested(); });
    backlog_->waiting.emplace_back(context.stop, waker);
    return Blocked();
  }
  auto exchange = std::make_shared<Exchange>(context);
  backlog_->begun.push_back(std::make_shared<PulledLoad>(exchange));
  const std::vector<Waker> acceptors = std::exchange(backlog_->acceptors, {});
  lock.Unlock();
  WakeAll(acceptors);
  return std::make_unique<PushInsert>(std::move(exchange));
}

}  // namespace headrace
