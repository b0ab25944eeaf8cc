// How a connection's coroutines wait without holding their thread.
#pragma once

#include <atomic>
#include <coroutine>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/executor.h"
#include "base/mutex.h"
#include "headrace/sink.h"
#include "http/task.h"
#include "wire/event_loop.h"

namespace headrace::http {

class Fiber;

// Wakes the fibers of a loop, for callbacks that may come after the loop is gone. Thread-safe.
class Inbox {
 public:
  explicit Inbox(wire::EventLoop& loop) : loop_(&loop) {}

  void Wake(std::shared_ptr<Fiber> fiber);
  // Drops all later wakes. Call it before the loop is stopped.
  void Close();

 private:
  void Deliver();

  Mutex mutex_;
  wire::EventLoop* loop_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Fiber>> due_ ABSL_GUARDED_BY(mutex_);  // Woken in one go.
};

// One chain of Tasks on a loop. All calls are made on the loop's thread.
//
// Every wait fails with DeadlineExceeded at its deadline, which is by SteadyNow, and with Unavailable
// once the fiber is halted.
class Fiber : public std::enable_shared_from_this<Fiber> {
 public:
  explicit Fiber(std::shared_ptr<Inbox> inbox) : inbox_(std::move(inbox)) {}

  struct Suspension {
    bool await_ready() const { return fiber.halted_; }
    void await_suspend(std::coroutine_handle<> sleeper) const { fiber.sleeper_ = sleeper; }
    absl::Status await_resume() const;
    Fiber& fiber;
  };

  // Waits for the next Wake. That may be left over from an earlier wait, so check again what was waited for.
  Suspension Sleep(absl::Time deadline);
  // Lets the loop's other connections run.
  Suspension Yield();

  void Wake();
  // Wakes the fiber from any thread.
  Waker waker();
  void Expire(absl::Time now);
  void Halt();
  // From any thread: asks the request under way to read no more of its body.
  void Cancel();
  // Whether that was asked since the last call.
  bool TakeCancel() { return cancelled_.exchange(false); }

  // Says that the fiber's coroutines have returned, so late callbacks must not touch what they used.
  void Finish() { finished_ = true; }
  bool finished() const { return finished_; }

  static absl::Status TimedOut();

  // Gives `start` a callback that any thread may call, and waits for its argument. One that comes too late is
  // dropped.
  template <typename Result, typename Start>
  Task<Result> Call(absl::Time deadline, const Start& start) {
    struct Slot {
      std::optional<Result> result;
      std::atomic<bool> filled = false;
      std::shared_ptr<Fiber> fiber;
    };
    const auto slot = std::make_shared<Slot>();
    slot->fiber = shared_from_this();
    start([slot](Result result) {
      slot->result.emplace(std::move(result));
      slot->filled.store(true, std::memory_order_release);
      slot->fiber->inbox_->Wake(slot->fiber);
    });
    while (!slot->filled.load(std::memory_order_acquire)) {
      HEADRACE_CO_RETURN_IF_ERROR(co_await Sleep(deadline));
    }
    co_return *std::move(slot->result);
  }

  // Runs `job` on another thread. It must own what it uses, since the wait may end first. `what` names it in
  // the error for an exception.
  template <typename T>
  Async<T> RunOn(Executor& thread, const char* what, absl::Time deadline,
                 std::function<absl::StatusOr<T>()> job) {
    const auto start = [&](std::function<void(absl::StatusOr<T>)> done) {
      thread.Post([what, job, done = std::move(done)] { done(CatchExceptions(what, job)); });
    };
    co_return co_await Call<absl::StatusOr<T>>(deadline, start);
  }

  // Repeats `attempt`, which takes a Waker, while it is Blocked().
  Step Retry(absl::Time deadline, absl::FunctionRef<absl::Status(const Waker&)> attempt);

  Async<Reservation> Reserve(Budget& budget, size_t bytes, absl::Time deadline);

 private:
  const std::shared_ptr<Inbox> inbox_;
  std::coroutine_handle<> sleeper_;
  absl::Time deadline_ = absl::InfiniteFuture();
  bool expired_ = false;
  bool halted_ = false;
  bool finished_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace headrace::http
