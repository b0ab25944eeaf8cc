#include <absl/strings/str_cat.h>

#include "base/mutex.h"
#include "base/text.h"
#include "headrace/sink.h"

namespace headrace {

struct Budget::State {
  explicit State(size_t limit) : capacity(limit) {}

  void Release(size_t bytes) {
    std::vector<Waker> woken;
    {
      const MutexLock lock(mutex);
      used -= bytes;
      // Wake every waiter. If only one were woken and it had given up, the others would wait for ever.
      woken.swap(waiters);
    }
    for (const Waker& waker : woken) waker();
  }

  const size_t capacity;
  Mutex mutex;
  size_t used ABSL_GUARDED_BY(mutex) = 0;
  std::vector<Waker> waiters ABSL_GUARDED_BY(mutex);
};

Budget::Budget(size_t capacity) : state_(std::make_shared<State>(capacity)) {}

absl::StatusOr<Reservation> Budget::TryReserve(size_t bytes, const Waker& waker) {
  if (bytes > state_->capacity) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot reserve ", ByteSize(bytes), " from a budget of ",
                                                     ByteSize(state_->capacity), "; raise the memory limit"));
  }
  {
    const MutexLock lock(state_->mutex);
    if (bytes > state_->capacity - state_->used) {
      if (waker) state_->waiters.push_back(waker);
      return Blocked();
    }
    state_->used += bytes;
  }
  return Reservation(state_.get(), [state = state_, bytes](const void*) { state->Release(bytes); });
}

size_t Budget::capacity() const { return state_->capacity; }

size_t Budget::used() const {
  const MutexLock lock(state_->mutex);
  return state_->used;
}

}  // namespace headrace
