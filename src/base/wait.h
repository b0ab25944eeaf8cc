// Blocking calls, made from the calls that do not block.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <absl/status/statusor.h>

#include "base/mutex.h"
#include "headrace/load.h"

namespace headrace {

// A value that one thread sets and another waits for. Copies share it.
template <typename T>
class Handoff {
 public:
  void Set(T value) const {
    {
      const MutexLock lock(state_->mutex);
      state_->value = std::move(value);
    }
    state_->changed.NotifyOne();
  }

  // Returns nothing if `stop` is requested before there is a value.
  std::optional<T> Take(const std::stop_token& stop = {}) const {
    const std::stop_callback wake(stop, [this] {
      const MutexLock lock(state_->mutex);
      state_->changed.NotifyOne();
    });
    const MutexLock lock(state_->mutex);
    while (!state_->value && !stop.stop_requested()) state_->changed.Wait(state_->mutex);
    return std::exchange(state_->value, std::nullopt);
  }

  // Returns whether there is a value within `timeout`.
  bool WaitFor(absl::Duration timeout) const {
    const MutexLock lock(state_->mutex);
    return state_->changed.WaitFor(state_->mutex, timeout, [this] {
      state_->mutex.AssumeHeld();
      return state_->value.has_value();
    });
  }

 private:
  struct State {
    Mutex mutex;
    CondVar changed;
    std::optional<T> value ABSL_GUARDED_BY(mutex);
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Gives `start` a callback, and waits for its argument. Returns nothing if `stop` is requested first.
template <typename T, typename Start>
std::optional<T> WaitForCallback(const std::stop_token& stop, Start start) {
  const Handoff<T> handoff;
  start([handoff](T value) { handoff.Set(std::move(value)); });
  return handoff.Take(stop);
}

template <typename T, typename Start>
T WaitForCallback(Start start) {
  return *WaitForCallback<T>(std::stop_token(), std::move(start));
}

template <typename T>
bool IsBlocked(const absl::StatusOr<T>& result) {
  return IsBlocked(result.status());
}

// Repeats `attempt`, which takes a Waker, until it is not blocked. Returns Cancelled if `stop` is requested
// while it waits.
template <typename Attempt>
auto WaitWhileBlocked(const std::stop_token& stop, Attempt attempt) -> decltype(attempt(Waker())) {
  const Handoff<bool> woken;
  const Waker waker = [woken] { woken.Set(true); };
  while (true) {
    if (auto result = attempt(waker); !IsBlocked(result)) return result;
    if (!woken.Take(stop)) return absl::CancelledError("the wait was stopped");
  }
}

template <typename Attempt>
auto WaitWhileBlocked(Attempt attempt) {
  return WaitWhileBlocked(std::stop_token(), std::move(attempt));
}

}  // namespace headrace
