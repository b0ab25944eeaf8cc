#include "server/core/task_pool.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status.h"
#include "base/thread.h"

namespace headrace::server {
namespace {

constexpr std::chrono::microseconds kPollTime{500};
constexpr int kRestFactor = 30;  // So polling on busy cores loses a thirtieth of the time at most.
constexpr std::chrono::steady_clock::duration kLongestRest = std::chrono::seconds(1);

}  // namespace

void TaskPool::Start(int threads) {
  for (int i = 0; i < threads; ++i) {
    const std::string name = "hr-scan-" + std::to_string(workers_.size());
    Worker& worker = workers_.emplace_back();
    worker.thread = StartThread(name, [this, &worker] { Work(worker); });
  }
}

void TaskPool::GrowIfStuck(int most_threads) {
  MutexLock lock(mutex_);
  if (!std::exchange(is_stuck_, !jobs_.empty())) return;
  // Start two more than are needed now, so that the next load that stalls holds up no other.
  const int wanted = static_cast<int>(jobs_.size()) + 2;
  lock.Unlock();
  IgnoreExceptions([&] { Start(std::min(wanted, most_threads - static_cast<int>(workers_.size()))); });
}

void TaskPool::Post(std::function<void()> job, Pace pace) {
  MutexLock lock(mutex_);
  if (idle_.empty()) {
    jobs_.push_back(std::move(job));
    return backlog_.store(true, std::memory_order_relaxed);
  }
  Worker& worker = *idle_.back();
  idle_.pop_back();
  worker.job = std::move(job);
  worker.polls_next = pace == Pace::kUrgent && Clock::now() < worker.poll_until;
  lock.Unlock();
  polling_.store(nullptr, std::memory_order_relaxed);
  worker.given.NotifyOne();
}

void TaskPool::Idle(Worker& worker) {
  idle_.push_back(&worker);
  const Clock::time_point start = Clock::now();
  worker.poll_until = start + kPollTime;
  const bool polls = std::exchange(worker.polls_next, false) && start >= rest_until_;
  polling_.store(polls ? &worker : nullptr, std::memory_order_relaxed);
  if (polls) {
    mutex_.Unlock();
    while (polling_.load(std::memory_order_relaxed) == &worker && Clock::now() < start + kPollTime)
      std::this_thread::yield();
    mutex_.Lock();
    // On a busy core a yield gives away a whole time slice, which a sleeping thread would not wait for.
    const Clock::time_point end = Clock::now();
    if (end - start > 2 * kPollTime) rest_until_ = end + std::min(kRestFactor * (end - start), kLongestRest);
  }
  while (!joining_ && !worker.job) worker.given.Wait(mutex_);
}

void TaskPool::Work(Worker& worker) {
  MutexLock lock(mutex_);
  while (true) {
    if (!jobs_.empty()) {
      worker.job = std::move(jobs_.front());
      jobs_.pop_front();
      is_stuck_ = false;
      backlog_.store(!jobs_.empty(), std::memory_order_relaxed);
    } else {
      Idle(worker);
      if (!worker.job) return static_cast<void>(std::erase(idle_, &worker));
    }
    std::function<void()> job = std::exchange(worker.job, nullptr);
    lock.Unlock();
    job();
    job = nullptr;
    lock.Lock();
  }
}

void TaskPool::Join() {
  {
    const MutexLock lock(mutex_);
    joining_ = true;
  }
  for (Worker& worker : workers_) worker.given.NotifyOne();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

}  // namespace headrace::server
