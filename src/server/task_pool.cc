#include "server/task_pool.h"

#include <string>
#include <utility>

#include "base/thread.h"

namespace headrace::server {

void TaskPool::Start(int threads) {
  for (int i = 0; i < threads; ++i) {
    Worker& worker = workers_.emplace_back();
    worker.thread = StartThread("hr-scan-" + std::to_string(i), [this, &worker] { Work(worker); });
  }
}

void TaskPool::Post(std::function<void()> job) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    jobs_.push_back(std::move(job));
    return backlog_.store(true, std::memory_order_relaxed);
  }
  Worker& worker = *idle_.back();
  idle_.pop_back();
  worker.job = std::move(job);
  lock.unlock();
  worker.given.notify_one();
}

void TaskPool::Work(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (!jobs_.empty()) {
      worker.job = std::move(jobs_.front());
      jobs_.pop_front();
      backlog_.store(!jobs_.empty(), std::memory_order_relaxed);
    } else {
      idle_.push_back(&worker);
      worker.given.wait(lock, [&] { return joining_ || worker.job; });
      if (!worker.job) return static_cast<void>(std::erase(idle_, &worker));
    }
    std::function<void()> job = std::exchange(worker.job, nullptr);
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
  for (Worker& worker : workers_) worker.given.notify_one();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

}  // namespace headrace::server
