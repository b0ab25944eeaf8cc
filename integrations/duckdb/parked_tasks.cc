#include "parked_tasks.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "errors.h"

namespace headrace::duck {

struct ParkedTasks::Shared {
  struct Parked {
    duckdb::InterruptState task;
    std::shared_ptr<const bool> is_woken;  // Guarded by `mutex`.
  };

  void ResumeUntilStopped(const std::stop_token& stop, const std::atomic<bool>& interrupted,
                          const std::function<void()>& watch) {
    // Nothing announces an interrupt, so look for one this often.
    constexpr auto kInterruptPeriod = std::chrono::milliseconds(50);
    const auto is_due = [&](const Parked& one) { return *one.is_woken || interrupted; };
    while (!stop.stop_requested()) {
      if (watch) watch();
      std::unique_lock lock(mutex);
      changed.wait_for(lock, stop, kInterruptPeriod, [&] { return std::ranges::any_of(parked, is_due); });
      const auto due = std::ranges::find_if(parked, is_due);
      if (due == parked.end()) continue;
      const duckdb::InterruptState task = due->task;
      parked.erase(due);
      lock.unlock();
      task.Callback();
    }
  }

  std::mutex mutex;
  std::condition_variable_any changed;
  std::list<Parked> parked;
};

ParkedTasks::ParkedTasks(const std::atomic<bool>& interrupted, std::function<void()> watch)
    : shared_(std::make_shared<Shared>()),
      resumer_([this, &interrupted, watch = std::move(watch)](const std::stop_token& stop) {
        shared_->ResumeUntilStopped(stop, interrupted, watch);
      }) {}

bool ParkedTasks::TryOrPark(const duckdb::InterruptState& task,
                            const std::function<absl::Status(const Waker&)>& attempt) {
  const auto is_woken = std::make_shared<bool>(false);
  const Waker waker = [shared = shared_, is_woken] {
    const std::lock_guard lock(shared->mutex);
    *is_woken = true;
    shared->changed.notify_one();
  };
  while (true) {
    const absl::Status status = attempt(waker);
    if (!IsBlocked(status)) {
      Check(status);
      return true;
    }
    const std::lock_guard lock(shared_->mutex);
    if (std::exchange(*is_woken, false)) continue;
    shared_->parked.push_back({task, is_woken});
    return false;
  }
}

}  // namespace headrace::duck
