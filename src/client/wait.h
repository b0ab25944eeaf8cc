// Blocking calls, made from the calls that do not block.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "headrace/load.h"

namespace headrace::client {

// A value that one thread sets and another waits for. Copies share it.
template <typename T>
class Handoff {
 public:
  void Set(T value) const {
    {
      const std::lock_guard lock(state_->mutex);
      state_->value = std::move(value);
    }
    state_->set.notify_one();
  }

  T Take() const {
    std::unique_lock lock(state_->mutex);
    state_->set.wait(lock, [&] { return state_->value.has_value(); });
    return *std::exchange(state_->value, std::nullopt);
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable set;
    std::optional<T> value;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Waits for the callback that `start` is given. Like the next, this needs no deadline: the engine's clock
// fails whatever has waited too long.
template <typename T, typename Start>
T WaitForCallback(Start start) {
  const Handoff<T> handoff;
  start([handoff](T value) { handoff.Set(std::move(value)); });
  return handoff.Take();
}

inline bool StillBlocked(const absl::Status& status) { return IsBlocked(status); }

template <typename T>
bool StillBlocked(const absl::StatusOr<T>& result) {
  return IsBlocked(result.status());
}

// Repeats `attempt`, which takes a Waker, until it is not blocked.
template <typename Attempt>
auto WaitWhileBlocked(Attempt attempt) {
  const Handoff<bool> woken;
  const Waker waker = [woken] { woken.Set(true); };
  while (true) {
    if (auto result = attempt(waker); !StillBlocked(result)) return result;
    woken.Take();
  }
}

}  // namespace headrace::client
