#include "formats/block_pump.h"

#include <limits>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"

namespace headrace::formats {
namespace {

class Pump {
 public:
  Pump(Source& source, const PumpOptions& options) : source_(source), options_(options) {}

  absl::Status Run() {
    HEADRACE_RETURN_IF_ERROR(RunOnThreads("hr-read", options_.threads, [this](int thread) {
      while (Step(thread)) {
      }
      return absl::OkStatus();
    }));
    return error_;
  }

 private:
  bool Step(int thread) {
    BlockTask task{.thread = thread};
    MutexLock source_lock(source_mutex_);
    {
      MutexLock lock(mutex_);
      while (held_bytes_ >= options_.memory_bytes && !open_.empty() && error_.ok()) room_.Wait(mutex_);
      if (ended_ || !error_.ok()) return false;
      task.index = next_index_++;
      open_.insert(task.index);
      task.watermark = *open_.begin();
    }
    absl::StatusOr<std::unique_ptr<Block>> block = CatchExceptions("reading", [&] { return source_.Next(); });
    task.block = block.ok() ? block->get() : nullptr;
    ended_ = task.block == nullptr;
    const size_t bytes = ended_ ? 0 : task.block->memory_bytes();
    {
      const MutexLock lock(mutex_);
      held_bytes_ += bytes;
    }
    source_lock.Unlock();

    absl::Status status = block.status();
    if (task.block != nullptr) {
      status = CatchExceptions("reading", [&] { return options_.work(task); });
      block->reset();
    }
    Finish(task.index, bytes, std::move(status));
    return true;
  }

  void Finish(uint64_t index, size_t bytes, absl::Status status) {
    MutexLock lock(mutex_);
    open_.erase(index);
    held_bytes_ -= bytes;
    if (!status.ok() && index < error_index_) {
      error_index_ = index;
      error_ = std::move(status);
    }
    room_.NotifyAll();
    // Only once every earlier block is through is it known that this error is the first.
    if (error_.ok() || (!open_.empty() && *open_.begin() < error_index_) || std::exchange(settled_, true)) {
      return;
    }
    const absl::Status error = error_;
    lock.Unlock();
    source_.Stop();
    if (options_.on_failure) options_.on_failure(error);
  }

  Source& source_;
  const PumpOptions& options_;

  Mutex source_mutex_;  // Taken before `mutex_`. Guards `source_` and `ended_`.
  bool ended_ = false;

  Mutex mutex_;  // Guards the rest.
  CondVar room_;
  uint64_t next_index_ = 0;
  std::set<uint64_t> open_;
  size_t held_bytes_ = 0;
  absl::Status error_;
  uint64_t error_index_ = std::numeric_limits<uint64_t>::max();
  bool settled_ = false;
};

}  // namespace

absl::Status PumpBlocks(Source& source, const PumpOptions& options) { return Pump(source, options).Run(); }

}  // namespace headrace::formats
