// From a load's messages to its sink's writers. load.cc has the rest of the class.
#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/engine.h"
#include "server/load.h"
#include "server/session.h"
#include "server/sink_calls.h"
#include "sink/calls.h"

namespace headrace::server {

// What a Batch's reservation points to.
struct Load::Held {
  Held(std::shared_ptr<Load> owner, Charge held)
      : mailbox(owner->engine_.mailbox), load(std::move(owner)), charge(held) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;

  ~Held() {
    if (load == nullptr) return;
    mailbox->Post([load = std::move(load), charge = charge] {
      load->intake_->Release(charge);
      load->Step();
    });
  }

  std::shared_ptr<Mailbox> mailbox;
  mutable std::shared_ptr<Load> load;  // Null once the charge is returned.
  Charge charge;
};

absl::StatusOr<bool> Load::Admit(const pb::Data& data, size_t payload_bytes) {
  if (!intake_) return RefusedError("the client broke the protocol: data came before the stream was open");
  // After the last batch only resends can come.
  if (phase_ != Phase::kRunning) return false;
  return intake_->Admit(data, payload_bytes);
}

void Load::Accept(const pb::Data& data, std::vector<Chunk> chunks) {
  if (phase_ != Phase::kRunning) return;
  const absl::StatusOr<bool> fresh = intake_->Accept(data, std::move(chunks));
  if (!fresh.ok()) return Fail(fresh.status());
  ServerStats& stats = engine_.stats;
  ++(*fresh ? stats.messages_received : stats.messages_duplicated);
  if (!*fresh) return;
  for (const auto& chunk : data.chunks()) stats.bytes_received += chunk.bytes();
  if (data.on_loan()) ++stats.loans;
  Step();
}

void Load::OnLoanRequest(const pb::LoanRequest& request) {
  if (phase_ != Phase::kRunning) return;
  ++engine_.stats.credit_waits;
  intake_->OnLoanRequest(request);
  Step();
}

void Load::OnFinalize(const pb::Finalize& finalize) {
  if (phase_ != Phase::kRunning) return;
  absl::Status status =
      finalize.prepare_for_ms() > 0 ? CheckCanPrepare(engine_.capabilities) : absl::OkStatus();
  if (status.ok()) status = intake_->OnFinalize(finalize);
  status.ok() ? Step() : Fail(status);
}

void Load::FillAck(pb::Ack& ack) const {
  if (phase_ == Phase::kRunning) intake_->FillAck(ack);
}

void Load::StepRunning() {
  // Each can enable the other: balancing may flush the prefix, and a shorter prefix may allow credit or a
  // loan.
  do {
    if (const absl::Status status = intake_->Balance(); !status.ok()) return Fail(status);
  } while (StartTasks());
  if (intake_->hungry()) engine_.NoteHungry(*this);
  if (intake_->TakeNews()) session_->SendCredit(id_);
  if (auto job = intake_->TakeSpillJob()) {
    Post([this, job = *std::move(job)](Lock& lock) mutable { RunSpill(job, lock); });
  }
  if (intake_->lingering() && !std::exchange(linger_armed_, true)) {
    engine_.After(engine_.options.linger, [this, self = shared_from_this()] {
      linger_armed_ = false;
      intake_->Flush();
      Step();
    });
  }

  const auto unwritten = [](const Task& task) { return task.state == Caller::State::kParked; };
  if (jobs_ > 0 || !intake_->drained() || std::ranges::any_of(tasks_, unwritten)) return;
  if (const absl::Status status = intake_->CheckDelivered(); !status.ok()) return Fail(status);
  phase_ = Phase::kClosing;
  for (Task& task : tasks_) {
    if (task.writer != nullptr) Post([this, &task](Lock& lock) { RunClose(task, lock); });
  }
}

bool Load::StartTasks() {
  bool started = false;
  for (Task& task : tasks_) {
    // A task that holds a batch was blocked, and has been woken.
    if (task.state != Caller::State::kIdle || (!task.batch && !ClaimFor(task))) continue;
    Run(task, [this, &task](Lock& lock) { RunTask(task, lock); });
    started = true;
  }
  return started;
}

bool Load::ClaimFor(Task& task) {
  std::optional<ReadyBatch> ready = intake_->Claim();
  if (!ready) return false;
  task.batch = std::move(ready->batch);
  task.batch->reservation = std::make_shared<const Held>(shared_from_this(), ready->charge);
  return true;
}

absl::Status Load::WriteBatch(Task& task) {
  if (task.writer == nullptr) {
    const std::lock_guard lock(new_writer_mutex_);
    auto writer = CatchExceptions("the sink's NewWriter", [&] { return sink::CheckedNewWriter(*insert_); });
    HEADRACE_ASSIGN_OR_RETURN(task.writer, std::move(writer));
  }
  return CatchExceptions("the sink's Write", [&] { return task.writer->Write(*task.batch, task.waker); });
}

void Load::RunTask(Task& task, Lock& lock) {
  while (phase_ == Phase::kRunning) {
    const Reservation ours = task.batch->reservation;
    task.woken = false;
    lock.unlock();
    const absl::Status status = WriteBatch(task);
    if (!IsBlocked(status)) *task.batch = {};
    lock.lock();
    if (IsBlocked(status)) {
      if (RepeatOrPark(task)) continue;
      return;
    }
    task.batch.reset();
    if (ours.use_count() == 1) {
      // The sink kept nothing, as is usual. This saves waking the loop to return the charge.
      const auto& held = *static_cast<const Held*>(ours.get());
      held.load = nullptr;
      intake_->Release(held.charge);
    }
    if (!status.ok()) return Fail(status);
    if (phase_ != Phase::kRunning || engine_.tasks.has_backlog() || !ClaimFor(task)) return;
    Step();
    engine_.Settle();
  }
}

void Load::RunClose(Task& task, Lock& lock) {
  if (phase_ != Phase::kClosing) return;
  lock.unlock();
  const absl::Status status = CatchExceptions("the sink's Close", [&] { return task.writer->Close(); });
  task.writer.reset();
  lock.lock();
  if (!status.ok()) Fail(status);
}

void Load::RunSpill(Intake::SpillJob& job, Lock& lock) {
  if (phase_ != Phase::kRunning) return;
  for (const Chunk& chunk : job.chunks) engine_.stats.bytes_spilled += chunk.size();
  lock.unlock();
  auto read_back = CatchExceptions("spilling", [&]() -> absl::StatusOr<std::vector<Chunk>> {
    if (spill_ == nullptr) spill_ = std::make_unique<SpillFile>(engine_.options.spill_folder);
    if (job.chunks.empty()) return spill_->Read(job.stamp, *engine_.buffers);
    HEADRACE_RETURN_IF_ERROR(spill_->Write(job.stamp, std::exchange(job.chunks, {})));
    return std::vector<Chunk>();
  });
  lock.lock();
  if (phase_ != Phase::kRunning) return;
  const absl::Status status = read_back.ok() ? intake_->SpillDone(*std::move(read_back)) : read_back.status();
  if (!status.ok()) Fail(status);
}

}  // namespace headrace::server
