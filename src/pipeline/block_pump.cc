#include "pipeline/block_pump.h"

#include <limits>
#include <set>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"

namespace headrace::pipeline {
namespace {

// Each thread reads a block under `reader_mutex_`, so that blocks are numbered in source order, and then
// works on it without a lock. After an error no more blocks are read, but the earlier ones are finished,
// since one of them may have an error that comes first in the source.
class Pump {
 public:
  Pump(BlockReader& reader, const PumpOptions& options) : reader_(reader), options_(options) {}

  absl::Status Run() {
    HEADRACE_RETURN_IF_ERROR(RunOnThreads("hr-read", options_.threads, [this](int thread) {
      while (Step(thread)) {
      }
      return absl::OkStatus();
    }));
    const MutexLock lock(mutex_);
    return error_;
  }

 private:
  bool Step(int thread) {
    BlockTask task{.thread = thread};
    MutexLock reader_lock(reader_mutex_);
    {
      MutexLock lock(mutex_);
      while (held_bytes_ >= options_.memory_bytes && !open_.empty() && error_.ok()) room_.Wait(mutex_);
      if (ended_ || !error_.ok()) return false;
      task.index = next_index_++;
      open_.insert(task.index);
      task.watermark = *open_.begin();
    }
    absl::StatusOr<std::unique_ptr<formats::Block>> block =
        CatchExceptions("reading", [&] { return reader_.Next(); });
    task.block = block.ok() ? block->get() : nullptr;
    ended_ = task.block == nullptr;
    const size_t bytes = ended_ ? 0 : task.block->memory_bytes();
    {
      const MutexLock lock(mutex_);
      held_bytes_ += bytes;
    }
    reader_lock.Unlock();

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
    const bool earlier_block_open = !open_.empty() && *open_.begin() < error_index_;
    if (error_.ok() || earlier_block_open || failure_reported_) return;
    failure_reported_ = true;
    const absl::Status error = error_;
    lock.Unlock();
    reader_.Stop();
    if (options_.on_failure) options_.on_failure(error);
  }

  BlockReader& reader_;
  const PumpOptions& options_;

  Mutex reader_mutex_;  // Taken before `mutex_`. Also guards calls of `reader_.Next`.
  bool ended_ ABSL_GUARDED_BY(reader_mutex_) = false;

  Mutex mutex_;
  CondVar room_;
  uint64_t next_index_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> open_ ABSL_GUARDED_BY(mutex_);  // The blocks being read or worked on.
  size_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);  // Of the earliest block that has failed so far.
  uint64_t error_index_ ABSL_GUARDED_BY(mutex_) = std::numeric_limits<uint64_t>::max();
  bool failure_reported_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::Status PumpBlocks(BlockReader& reader, const PumpOptions& options) {
  return Pump(reader, options).Run();
}

}  // namespace headrace::pipeline
