// From a load's messages to its sink's writers. load.cc has the rest of the class.
#include <algorithm>
#include <utility>

#include "base/status.h"
#include "ingest/limits.h"
#include "server/core/load.h"
#include "sink/errors.h"

namespace headrace::server {

// What a Batch's reservation points to. It returns the batch's memory when the sink lets go of it.
struct Load::HeldCharge {
  HeldCharge(std::shared_ptr<Load> owner, Charge held)
      : mailbox(owner->context_.mailbox), load(std::move(owner)), charge(held) {}
  HeldCharge(const HeldCharge&) = delete;
  HeldCharge& operator=(const HeldCharge&) = delete;

  ~HeldCharge() {
    if (load == nullptr) return;
    mailbox.Post([load = std::move(load), charge = charge] {
      load->intake_->Release(charge);
      load->Step();
    });
  }

  Context::Mailbox mailbox;
  mutable std::shared_ptr<Load> load;  // Null once the charge is returned.
  Charge charge;
};

absl::StatusOr<bool> Load::Admit(const Message& message) {
  if (!intake_) return Violation("data came before the stream was open");
  // After the last batch only resends can come.
  if (phase_ != Phase::kRunning) return false;
  return intake_->Admit(message);
}

absl::StatusOr<bool> Load::TryAdmit(Message& message, uint64_t head, Stall stall) {
  HEADRACE_ASSIGN_OR_RETURN(const bool admitted, intake_->TryAdmit(message, head, stall));
  if (!admitted) ++context_.stats.credit_waits;
  return admitted;
}

void Load::Accept(const Message& message, std::vector<Chunk> chunks) {
  if (phase_ != Phase::kRunning) return;
  uint64_t bytes = 0;
  for (const Chunk& chunk : chunks) bytes += chunk.size();
  const absl::StatusOr<bool> is_new = intake_->Accept(message, std::move(chunks));
  if (!is_new.ok()) return Fail(is_new.status());
  ServerStats& stats = context_.stats;
  ++(*is_new ? stats.messages_received : stats.messages_duplicated);
  if (!*is_new) return;
  stats.bytes_received += bytes;
  if (message.on_loan) ++stats.loans;
  Step();
}

void Load::OnLoanRequest(uint64_t serial, const LoanRequest& request) {
  if (phase_ != Phase::kRunning) return;
  ++context_.stats.credit_waits;
  intake_->OnLoanRequest(serial, request);
  Step();
}

void Load::OnRefund(uint64_t total) {
  if (phase_ != Phase::kRunning) return;
  const absl::Status status = intake_->OnRefund(total);
  status.ok() ? Step() : Fail(status);
}

void Load::TakeCreditBack() {
  if (phase_ == Phase::kRunning) intake_->TakeCreditBack();
}

void Load::OnFinalize(const Totals& totals) {
  if (phase_ != Phase::kRunning) return;
  if (totals.prepare_for && !context_.capabilities.prepare) return Fail(sink::Lacks("prepared loads"));
  absl::Status status = ingest::CheckFingerprint(totals.fingerprint);
  if (status.ok()) status = intake_->OnFinalize(totals);
  status.ok() ? Step() : Fail(status);
}

void Load::StepRunning() {
  // Repeat, because Balance and StartTasks can each enable the other: Balance may flush the prefix, and a
  // task that shortens the prefix may allow credit or a loan.
  do {
    if (const absl::Status status = intake_->Balance(); !status.ok()) return Fail(status);
  } while (StartTasks());
  if (intake_->needs_room() && !std::exchange(waits_for_memory_, true)) {
    context_.WhenMemoryReturns([this, self = shared_from_this()] {
      waits_for_memory_ = false;
      Step();
    });
  }
  if (intake_->TakeCreditUpdate()) events_.got_credit();
  if (auto job = intake_->TakeSpillJob()) RunJob([this, job = *std::move(job)]() mutable { RunSpill(job); });
  if (intake_->lingering() && !std::exchange(linger_armed_, true)) {
    const auto flush = [this, self = shared_from_this()] {
      linger_armed_ = false;
      intake_->Flush();
      Step();
    };
    context_.mailbox.Post(flush, context_.options.linger);
  }

  const auto is_parked = [](const Task& task) { return task.state == Caller::State::kParked; };
  if (jobs_ > 0 || !intake_->drained() || std::ranges::any_of(tasks_, is_parked)) return;
  if (const absl::Status status = intake_->CheckDelivered(); !status.ok()) return Fail(status);
  phase_ = Phase::kClosing;
  for (Task& task : tasks_) {
    if (transaction_.HasWriter(task.writer)) RunJob([this, &task] { RunClose(task); });
  }
}

bool Load::StartTasks() {
  bool started = false;
  for (Task& task : tasks_) {
    // An idle task that still holds a batch was blocked, and has been woken.
    if (task.state != Caller::State::kIdle || (!task.batch && !ClaimFor(task))) continue;
    RunAs(task, [this, &task] { RunTask(task); });
    started = true;
  }
  return started;
}

bool Load::ClaimFor(Task& task) {
  std::optional<ReadyBatch> ready = intake_->Claim();
  if (!ready) return false;
  task.batch = std::move(ready->batch);
  task.batch->reservation = std::make_shared<const HeldCharge>(shared_from_this(), ready->charge);
  return true;
}

void Load::RunTask(Task& task) {
  while (phase_ == Phase::kRunning) {
    const Reservation ours = task.batch->reservation;
    const absl::Status status = CallSink(task, [&] {
      absl::Status written = transaction_.Write(task.writer, *task.batch, task.waker);
      if (!IsBlocked(written)) *task.batch = {};  // Frees the chunks outside the lock.
      return written;
    });
    if (IsBlocked(status)) return;
    task.batch.reset();
    if (ours.use_count() == 1) {
      // The sink kept nothing, as is usual. Returning the charge here saves a trip through the mailbox.
      const auto& held = *static_cast<const HeldCharge*>(ours.get());
      held.load = nullptr;
      intake_->Release(held.charge);
    }
    if (!status.ok()) return Fail(status);
    if (phase_ != Phase::kRunning || context_.tasks.has_backlog() || !ClaimFor(task)) return;
    Step();
  }
}

void Load::RunClose(Task& task) {
  if (phase_ != Phase::kClosing) return;
  const absl::Status status = CallSink(task, [&] { return transaction_.Close(task.writer); });
  if (!status.ok()) Fail(status);
}

void Load::RunSpill(Intake::SpillJob& job) {
  if (phase_ != Phase::kRunning) return;
  for (const Chunk& chunk : job.chunks) context_.stats.bytes_spilled += chunk.size();
  const auto use_disk = [&]() -> absl::StatusOr<std::vector<Chunk>> {
    if (spill_ == nullptr) spill_ = std::make_unique<SpillFile>(context_.options.spill_folder);
    if (job.chunks.empty()) return spill_->Read(job.stamp, *context_.buffers);
    HEADRACE_RETURN_IF_ERROR(spill_->Write(job.stamp, std::exchange(job.chunks, {})));
    return std::vector<Chunk>();
  };
  auto read_back = context_.Unlocked([&] { return CatchExceptions("spilling", use_disk); });
  if (phase_ != Phase::kRunning) return;
  const absl::Status status = read_back.ok() ? intake_->SpillDone(*std::move(read_back)) : read_back.status();
  if (!status.ok()) Fail(status);
}

}  // namespace headrace::server
