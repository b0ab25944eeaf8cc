// Living with the interpreter: its lock, its signals and its exceptions.
//
// Every call into the library is made without the GIL, since the library's threads may need it: to free a
// buffer that NumPy owns, or to ask a sink that is written in Python.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/status.h"
#include "base/thread.h"
#include "headrace/load.h"

namespace headrace::python {

namespace nb = nanobind;

// Becomes one of the package's exceptions. May be thrown without the GIL.
struct Failure : std::exception {
  explicit Failure(absl::Status cause) : status(std::move(cause)) {}
  absl::Status status;
};

inline void Unwrap(const absl::Status& status) {
  if (!status.ok()) throw Failure(status);
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Unwrap(result.status());
  return *std::move(result);
}

// Lets go of the GIL for a scope, if this thread has it.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* const state_;
};

// Has the GIL for a scope, on any thread.
class Locked {
 public:
  Locked();
  ~Locked() { PyGILState_Release(state_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

// Runs `call` without the GIL, and unwraps what it returns.
template <typename Call>
auto Run(const Call& call) {
  const Unlocked unlocked;
  return Unwrap(call());
}

// Shares `object` so that it is destroyed without the GIL, and not at all in the child of a fork, which lacks
// its threads.
template <typename Pointer>
auto Own(Pointer object) {
  auto* const owner = new Pointer(std::move(object));
  return std::shared_ptr<typename Pointer::element_type>(owner->get(), [owner, process = getpid()](auto*) {
    if (getpid() != process) return;
    const Unlocked unlocked;
    delete owner;
  });
}

// Queues the library's messages for the logger "headrace". It never takes the GIL.
LogOptions QueuedLog();

// Attends to the interpreter: takes the GIL, passes the queued messages to Python's logging, and runs the
// signal handlers. Throws what a handler raises.
void Attend();
// The same, unless this thread has done so within the last 50 ms.
void AttendIfDue();

// Calls a function of the package that has nobody to raise to. Needs the GIL, and suits a thread that may
// outlive the interpreter.
void CallQuietly(nb::handle function, const nb::tuple& arguments);

// A waker that calls `function` on a thread of the package, so that the library's threads never wait for the
// GIL. Making it needs the GIL, and it must then be called exactly once.
Waker WakerFor(nb::handle function);

// Set by any thread, and cleared by the one that waits. Copies share it.
class Event {
 public:
  void Set() const;
  // Returns false if 50 ms pass first.
  bool WaitBriefly() const;
  // Waits until it is set, and calls Attend about every 50 ms meanwhile.
  void Wait() const;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    bool set = false;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The next three are like Run, for calls that wait. Ctrl-C ends the wait.

// Repeats `attempt`, which takes a Waker, until it is not blocked.
template <typename Attempt>
auto Repeat(Attempt attempt) {
  return Run([&] {
    const Event woken;
    const Waker waker = [woken] { woken.Set(); };
    while (true) {
      if (auto result = attempt(waker); !IsBlocked(StatusOf(result))) return result;
      woken.Wait();
    }
  });
}

// Waits for the callback that `start` is given. After Ctrl-C, its result is dropped.
template <typename Result, typename Start>
auto Await(Start start) {
  return Run([&] {
    const Event done;
    const auto slot = std::make_shared<Result>();
    start([done, slot](Result result) {
      *slot = std::move(result);
      done.Set();
    });
    done.Wait();
    return std::move(*slot);
  });
}

// For a call that changes nothing and cannot be stopped: Ctrl-C leaves it to end by itself. `call` must own
// what it uses.
template <typename Call>
auto Abandonable(Call call) {
  return Await<decltype(call())>([&](const auto& done) {
    StartThread("hr-python", [call = std::optional(call), done]() mutable {
      auto result = CatchExceptions("the call", *call);
      // Release what the call owns before answering, so that a lake closes as soon as the caller drops it.
      call.reset();
      done(std::move(result));
    }).detach();
  });
}

// What a call that runs beside the interpreter's thread is given.
struct Interruption {
  std::stop_token stop;
  std::function<void()> catch_up;  // Returns once `stop` shows every signal that has come.
};

// Runs `call` on a new thread, while this one calls Attend. If a signal handler raises, it requests the stop,
// waits for `call` to end, and throws that exception.
void RunBeside(const std::function<void(const Interruption&)>& call);

// Run, for a call that takes an Interruption. It has ended when this returns or throws.
template <typename Call>
auto Interruptible(Call call) {
  return Run([&] {
    decltype(call(Interruption())) result;
    RunBeside([&](const Interruption& interruption) {
      result = CatchExceptions("the call", [&] { return call(interruption); });
    });
    return result;
  });
}

}  // namespace headrace::python
