// What the parts of one server share: its lock, its sink, its memory and its threads.
//
// One lock guards the bookkeeping of the whole server. It is never held while the sink or any other code of
// the host runs, apart from the log and the hooks of Access. So a job that calls the sink releases it
// meanwhile, with Unlocked, and wakers and callbacks are put off with AfterUnlock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "base/cache.h"
#include "base/executor.h"
#include "base/mutex.h"
#include "base/watchdog.h"
#include "headrace/server.h"
#include "server/core/activity.h"
#include "server/core/buffer_pool.h"
#include "server/core/ledger.h"
#include "server/core/semaphore.h"
#include "server/core/task_pool.h"

namespace headrace::server {

class Context {
 public:
  // Holds the lock for a scope.
  class Lock {
   public:
    explicit Lock(Context& context) : context_(context) { context_.Relock(); }
    ~Lock() { context_.Unlock(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    Context& context_;
  };

  // Takes work from wakers and reservations, which the host may use on any thread, under any lock, and after
  // the server is gone. The work runs later with the lock held, or never.
  struct Mailbox {
    void Post(std::function<void()> work, absl::Duration delay = absl::ZeroDuration()) const;

    std::shared_ptr<Executor> executor;
    Context* context = nullptr;
  };

  // Starts the threads, and throws if it cannot.
  Context(std::shared_ptr<Sink> target, Capabilities declared, ServerOptions checked, const MemoryPlan& plan);
  // Joins the threads and lets go of the sink. No work may be left, and the lock must not be held.
  void ShutDown();

  // These two need no lock.
  void Log(LogLevel level, std::string_view message) const;
  // A chunk from this process, as the sink receives it. It is copied only if it has no owner, is in a form
  // that the sink does not take, is made of many short ranges, or is so small that a copy is cheaper than
  // handing its owner to another thread.
  absl::StatusOr<Chunk> ShareOrCopy(const Chunk& chunk) const;

  // The rest need the lock.
  template <typename Call>
  auto Unlocked(const Call& call) {
    Unlock();
    const absl::Cleanup relock = [this] { Relock(); };
    return call();
  }
  void AfterUnlock(std::function<void()> call) { after_unlock_.push_back(std::move(call)); }

  // Runs `job` on a scan thread, with the lock held. It counts as work until it returns.
  void RunJob(std::function<void()> job, TaskPool::Pace pace = TaskPool::Pace::kOrdinary);

  // Calls `retry` once, the next time that some memory has been returned to the ledger.
  void WhenMemoryReturns(std::function<void()> retry) { waiting_for_memory_.push_back(std::move(retry)); }

  // Stop callbacks are the sink's code, so they run later, outside the lock.
  void RequestStop(std::stop_source source) const;

  // Work is whatever a stopping server waits for: loads, jobs and answers that are still due.
  void BeginWork() { ++work_; }
  void EndWork();
  bool is_idle() const { return work_ == 0; }
  // Waits until `done` returns true, or for the timeout. It looks again after EndWork and NoteChange.
  bool Await(absl::Duration timeout, const std::function<bool()>& done);
  void NoteChange() { changed_.NotifyAll(); }

  // Remembers why a load failed, for whoever asks by label. A success forgets an earlier failure.
  void NoteOutcome(const std::string& table, const std::string& label, const absl::Status& outcome);
  absl::Status FailureOf(const std::string& table, const std::string& label);

  // Thread-safe.
  std::shared_ptr<Sink> sink;
  const Capabilities capabilities;
  const ServerOptions options;
  const std::shared_ptr<Budget> sink_budget;
  const std::shared_ptr<BufferPool> buffers;
  const Mailbox mailbox;
  Watchdog watchdog{options.lease};
  TaskPool tasks;

  // Guarded by the lock.
  Ledger ledger;
  ServerStats stats;
  Activity activity;
  Semaphore inserts{capabilities.max_open_loads};

 private:
  static constexpr size_t kFailuresKept = 10'000;

  // Clang cannot tell that the contexts of two parts are the same object, so it does not check this lock.
  void Relock() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.Lock(); }
  void Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS;

  Mutex mutex_;
  CondVar changed_;
  size_t work_ = 0;
  std::vector<std::function<void()>> after_unlock_;
  std::vector<std::function<void()>> waiting_for_memory_;
  uint64_t returns_offered_ = 0;  // Ledger::returns when those were last called.
  Cache<std::pair<std::string, std::string>, absl::Status> failures_{kFailuresKept};
};

}  // namespace headrace::server
