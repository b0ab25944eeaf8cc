#include "http/fiber.h"

#include "base/clock.h"
#include "sink/errors.h"

namespace headrace::http {

void Inbox::Wake(std::shared_ptr<Fiber> fiber) {
  const MutexLock lock(mutex_);
  if (loop_ == nullptr) return;
  if (due_.empty()) loop_->Post([this] { Deliver(); });
  due_.push_back(std::move(fiber));
}

void Inbox::Deliver() {
  std::vector<std::shared_ptr<Fiber>> due;
  {
    const MutexLock lock(mutex_);
    due.swap(due_);
  }
  for (const std::shared_ptr<Fiber>& fiber : due) fiber->Wake();
}

void Inbox::Close() {
  const MutexLock lock(mutex_);
  loop_ = nullptr;
  due_.clear();
}

absl::Status Fiber::Suspension::await_resume() const {
  if (fiber.halted_) return sink::ServerStopping();
  return std::exchange(fiber.expired_, false) ? TimedOut() : absl::OkStatus();
}

absl::Status Fiber::TimedOut() {
  return absl::DeadlineExceededError("the request ran out of time (the header \"timeout\")");
}

Fiber::Suspension Fiber::Sleep(absl::Time deadline) {
  deadline_ = deadline;
  return {*this};
}

Fiber::Suspension Fiber::Yield() {
  inbox_->Wake(shared_from_this());
  return Sleep(absl::InfiniteFuture());
}

void Fiber::Wake() {
  if (sleeper_) std::exchange(sleeper_, nullptr).resume();
}

Waker Fiber::waker() {
  return [self = shared_from_this()] { self->inbox_->Wake(self); };
}

void Fiber::Expire(absl::Time now) {
  if (!sleeper_ || now < deadline_) return;
  expired_ = true;
  Wake();
}

void Fiber::Halt() {
  halted_ = true;
  Wake();
}

void Fiber::Cancel() {
  cancelled_ = true;
  inbox_->Wake(shared_from_this());
}

Step Fiber::Retry(absl::Time deadline, absl::FunctionRef<absl::Status(const Waker&)> attempt) {
  const Waker wake = waker();
  while (true) {
    if (absl::Status status = attempt(wake); !IsBlocked(status)) co_return status;
    HEADRACE_CO_RETURN_IF_ERROR(co_await Sleep(deadline));
    // Check the deadline here too: a fiber that is woken again and again is never waiting when Expire runs.
    if (SteadyNow() >= deadline) co_return TimedOut();
  }
}

Async<Reservation> Fiber::Reserve(Budget& budget, size_t bytes, absl::Time deadline) {
  absl::StatusOr<Reservation> reserved;
  const auto attempt = [&](const Waker& wake) {
    reserved = budget.TryReserve(bytes, wake);
    return reserved.status();
  };
  HEADRACE_CO_RETURN_IF_ERROR(co_await Retry(deadline, attempt));
  co_return reserved;
}

}  // namespace headrace::http
