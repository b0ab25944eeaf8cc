#include "simulation/parking_engine.h"

#include <algorithm>

namespace headrace::test {

ParkingEngine::ParkingEngine(Dice& dice) : dice_(dice), tasks_(1 + dice.Below(12)) {
  sink_.TryAccept({}).IgnoreError();
  insert_ = sink_.Begin({.max_writers = 1 + static_cast<int>(dice.Below(3))}, {}).value();
  writer_ = insert_->NewWriter().value();
  load_ = sink_.TryAccept({}).value();
}

bool ParkingEngine::Offer(Batch& batch) {
  return writer_->Write(batch, [] {}).ok();
}

bool ParkingEngine::Commit() {
  PendingLoad pending;
  return insert_->Commit({&pending, 1}, [] {}).ok();
}

absl::Status ParkingEngine::Step() {
  Task& task = tasks_[dice_.Below(tasks_.size())];
  if (task.is_done) return absl::OkStatus();
  if (!task.batch) {
    if (!*task.may_run && dice_.OneIn(16)) task.may_run = std::make_shared<bool>(true);
    return *task.may_run ? Pop(task) : absl::OkStatus();
  }
  const auto is_lower = [&](const Task& other) {
    return !other.is_done && other.last_ordinal < task.last_ordinal;
  };
  if (std::ranges::any_of(tasks_, is_lower)) {
    ++parked_;
    return absl::OkStatus();
  }
  if (task.batch->ordinal != written_++)
    return absl::InternalError("the engine lost a batch, or got it twice");
  task.batch.reset();
  return absl::OkStatus();
}

absl::Status ParkingEngine::Pop(Task& task) {
  auto popped = load_->TryPopBatch([may_run = task.may_run] { *may_run = true; });
  *task.may_run = !IsBlocked(popped.status());
  if (!popped.ok()) return *task.may_run ? popped.status() : absl::OkStatus();
  task.batch = *std::move(popped);
  task.is_done = !task.batch;
  if (std::ranges::all_of(tasks_, &Task::is_done)) load_->Finish(absl::OkStatus());
  if (task.is_done) return absl::OkStatus();
  task.last_ordinal = static_cast<int64_t>(task.batch->ordinal);
  task.batch->chunks.clear();  // These bytes are now the engine's to count.
  return absl::OkStatus();
}

}  // namespace headrace::test
