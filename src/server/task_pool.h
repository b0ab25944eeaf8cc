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
  void Work();
  void NoteBacklog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mutex_);
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool joining_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> backlog_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace headrace::server
