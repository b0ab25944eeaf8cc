// Holds the sink to Capabilities::max_open_loads.
#pragma once

#include <deque>
#include <functional>
#include <utility>

namespace headrace::server {

// Its waiters are callbacks, so none holds a thread. Called with the server's lock held.
class Semaphore {
 public:
  // Zero: no limit.
  explicit Semaphore(int limit) : limit_(limit) {}

  // Runs `admitted` when there is room, oldest first. Its owner must then Release.
  void Acquire(const void* owner, std::function<void()> admitted) {
    waiters_.emplace_back(owner, std::move(admitted));
    Admit();
  }

  void Release() {
    --inside_;
    Admit();
  }

  // For an owner that no longer waits.
  void Withdraw(const void* owner) {
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.first == owner; });
  }

  bool has_waiters() const { return !waiters_.empty(); }

 private:
  void Admit() {
    while (!waiters_.empty() && (limit_ <= 0 || inside_ < limit_)) {
      const std::function<void()> admitted = std::move(waiters_.front().second);
      waiters_.pop_front();
      ++inside_;
      admitted();
    }
  }

  const int limit_;
  int inside_ = 0;
  std::deque<std::pair<const void*, std::function<void()>>> waiters_;
};

}  // namespace headrace::server
