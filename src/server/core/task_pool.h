// The threads that call the sink.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "base/mutex.h"

namespace headrace::server {

// Runs jobs, oldest first. Thread-safe.
class TaskPool {
 public:
  ~TaskPool() { Join(); }

  // Waking a core that has gone to sleep can take as long as a small commit. So while urgent jobs follow
  // each other closely, one idle thread polls for the next before it sleeps. A single client
  // then makes about a quarter more small loads a second; with 64 clients it makes no difference.
  enum class Pace { kOrdinary, kUrgent };

  void Start(int threads);
  // Call it about once a second. If jobs have waited since the last call and no thread has taken one, as when
  // a sink's storage stalls, starts a thread for each that waits, up to `most_threads` in all.
  void GrowIfStuck(int most_threads);
  void Post(std::function<void()> job, Pace pace = Pace::kOrdinary);

  // Whether a job waits for a thread. One that could go on should then make way.
  bool has_backlog() const { return backlog_.load(std::memory_order_relaxed); }

  // Runs what is queued, and whatever that posts, and ends the threads.
  void Join();

 private:
  using Clock = std::chrono::steady_clock;

  struct Worker {
    CondVar given;
    std::thread thread;
    // Guarded by the pool's lock.
    std::function<void()> job;
    Clock::time_point poll_until;
    bool polls_next = false;
  };

  void Work(Worker& worker);
  void Idle(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mutex_);  // Those that no thread was free for.
  // The last to fall idle gets the next job, since its stack and its memory are still in the cache.
  std::vector<Worker*> idle_ ABSL_GUARDED_BY(mutex_);
  // Jobs waited at the last look, and none has started since.
  bool is_stuck_ ABSL_GUARDED_BY(mutex_) = false;
  bool joining_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point rest_until_ ABSL_GUARDED_BY(mutex_);  // No thread polls before this.
  std::atomic<bool> backlog_ = false;
  std::atomic<const Worker*> polling_ = nullptr;  // Only a hint: jobs are handed over under the lock.
  std::deque<Worker> workers_;                    // Start, GrowIfStuck and Join must not overlap.
};

}  // namespace headrace::server
