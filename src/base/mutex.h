// The standard mutex and condition variable, in a form that Clang's lock analysis can follow.
//
// Mark a field with ABSL_GUARDED_BY, and a function that needs the lock with ABSL_EXCLUSIVE_LOCKS_REQUIRED.
// `./dev lint` then reports any use without the lock. We do not use absl::Mutex, because ThreadSanitizer
// cannot see into the packaged Abseil library.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include <absl/base/thread_annotations.h>
#include <absl/time/time.h>

namespace headrace {

class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  bool TryLock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return mutex_.try_lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  // Tells the analysis what it cannot see, as in a callback that runs under the lock. It checks nothing.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  friend class MutexLock;
  friend class CondVar;
  std::mutex mutex_;
};

// Holds a mutex until the end of its scope, or until Unlock.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  // For a mutex that this thread has already locked.
  MutexLock(Mutex& mutex, std::adopt_lock_t) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex)
      : lock_(mutex.mutex_, std::adopt_lock) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex> lock_;
};

class CondVar {
 public:
  // The caller holds `mutex`, which is released while it waits. A wait may end early for no reason, so
  // call these in a loop.
  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    changed_.wait(lock);
    lock.release();
  }
  void WaitFor(Mutex& mutex, absl::Duration timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    changed_.wait_for(lock, absl::ToChronoNanoseconds(std::min(timeout, kLongestWait)));
    lock.release();
  }

  // Waits until `done` returns true, but no longer than `timeout`. Returns the last answer of `done`.
  template <typename Done>
  bool WaitFor(Mutex& mutex, absl::Duration timeout, Done done) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const auto start = std::chrono::steady_clock::now();
    while (!done()) {
      const absl::Duration left = timeout - absl::FromChrono(std::chrono::steady_clock::now() - start);
      if (left <= absl::ZeroDuration()) return false;
      WaitFor(mutex, left);
    }
    return true;
  }

  void NotifyOne() { changed_.notify_one(); }
  void NotifyAll() { changed_.notify_all(); }

 private:
  // An infinite timeout would overflow the standard library's clock.
  static constexpr absl::Duration kLongestWait = absl::Hours(24 * 365);

  std::condition_variable changed_;
};

}  // namespace headrace
