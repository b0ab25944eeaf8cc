#include "server/task_pool.h"

#include <string>
#include <utility>

#include "base/thread.h"

namespace headrace::server {

void TaskPool::Start(int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.push_back(StartThread("hr-scan-" + std::to_string(i), [this] { Work(); }));
  }
}

void TaskPool::NoteBacklog() { backlog_.store(jobs_.size() > idle_, std::memory_order_relaxed); }

void TaskPool::Post(std::function<void()> job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    NoteBacklog();
  }
  posted_.notify_one();
}

void TaskPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    posted_.wait(lock, [&] { return joining_ || !jobs_.empty(); });
    --idle_;
    if (jobs_.empty()) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    NoteBacklog();
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
  }
}

void TaskPool::Join() {
  {
    const std::lock_guard lock(mutex_);
    joining_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace headrace::server
