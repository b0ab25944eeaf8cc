// The threads that call the sink.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/base/thread_annotations.h>

namespace headrace::server {

// Runs jobs, oldest first. Thread-safe.
class TaskPool {
 public:
  ~TaskPool() { Join(); }

  void Start(int threads);
  void Post(std::function<void()> job);

  // Whether a job waits for a thread. One that could go on should then make way.
  bool has_backlog() const { return backlog_.load(std::memory_order_relaxed); }

  // Runs what is queued, and whatever that posts, and ends the threads.
  void Join();

 private:
  struct Worker {
    std::condition_variable given;
    std::function<void()> job;  // Guarded by the pool's lock.
    std::thread thread;
  };

  void Work(Worker& worker);

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mutex_);  // Those that no thread was free for.
  // The last to fall idle gets the next job, since its stack and its memory are still in the cache.
  std::vector<Worker*> idle_ ABSL_GUARDED_BY(mutex_);
  bool joining_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> backlog_ = false;
  std::deque<Worker> workers_;
};

}  // namespace headrace::server
