#include "lake/sort/sorter.h"

#include <algorithm>
#include <deque>
#include <utility>

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "columnar/expanded_size.h"
#include "lake/sort/spilled_run.h"

namespace headrace::lake {
namespace {

constexpr int64_t kOneMiB = int64_t{1} << 20;
constexpr int64_t kReaderBytesPerLeaf = 640 << 10;  // A page, compressed and not, and the decoder's buffers.
constexpr size_t kMaxOpenRuns = 256;                // Each holds a file open.
// Small enough that sorting a block stays in the processor's caches.
constexpr int64_t kMaxBlockBytes = 8 * kOneMiB;
constexpr int64_t kMaxSpilledBatchRows = 65536;

// One call of SortRows. Its rows are in three places: `unread_` inputs, sorted `blocks_` in memory, and
// sorted `runs_`, which are inputs that came sorted or files that were spilled.
//
// Run has threads read inputs into blocks until memory is full, spills the blocks as one run, and repeats. It
// then merges the smallest runs until the rest can be read at once, and leaves that last merge to its caller.
// Only ReadBlocks runs on several threads. Everything else runs on the calling thread while no other does,
// and so takes no lock.
class ExternalSort {
 public:
  explicit ExternalSort(const SortJob& job) : job_(job), limits_(job.limits.ForWidth(job.leaves)) {}

  absl::StatusOr<SortedRows> Run(std::vector<SortInput> inputs) {
    const int64_t reader_bytes = job_.leaves * kReaderBytesPerLeaf + 2 * limits_.batch_bytes;
    // A sorted input is either merged as a run, which takes at most `reader_bytes`, or read whole into
    // blocks. An input that is smaller than that is read whole, unless there is room for every input's
    // reader.
    const bool has_room = std::ranges::all_of(inputs, &SortInput::sorted) && inputs.size() <= kMaxOpenRuns &&
                          std::ssize(inputs) * reader_bytes <= limits_.held_bytes;
    const int64_t least_bytes = has_room ? std::min(4 * limits_.batch_bytes, reader_bytes) : reader_bytes;
    for (SortInput& input : inputs) {
      if (input.sorted && input.bytes > least_bytes) {
        runs_.push_back({std::move(input.rows), reader_bytes, input.bytes});
      } else {
        unread_.push_back(std::move(input));
      }
    }
    while (!unread_.empty()) {
      HEADRACE_RETURN_IF_ERROR(
          RunOnThreads("hr-sort", limits_.threads, [this](int) { return ReadBlocks(); }));
      if (unread_.empty() && FitsTogether(runs_.size())) break;
      HEADRACE_RETURN_IF_ERROR(Spill(0));
      if (spilled_runs_ >= kMaxOpenRuns) HEADRACE_RETURN_IF_ERROR(MergeSmallestRuns());
    }
    while (!FitsTogether(runs_.size())) HEADRACE_RETURN_IF_ERROR(MergeSmallestRuns());
    return SortedRows{TakeMerger(runs_.size()), spilled_bytes_};
  }

 private:
  struct OpenRun {
    BatchSource rows;
    int64_t memory = 0;  // While it is being read.
    int64_t bytes = 0;
    bool spilled = false;
  };

  // Whether the blocks and the first `count` runs can be merged at once.
  bool FitsTogether(size_t count) const {
    int64_t memory = block_bytes_;
    for (size_t i = 0; i < count; ++i) memory += runs_[i].memory;
    return count == 0 || (count <= 2 && blocks_.empty()) ||
           (count <= kMaxOpenRuns && memory <= limits_.held_bytes);
  }

  // Runs on each thread, until memory is full or all is read. A thread takes an input out of the queue while
  // it reads from it, and puts it back before sorting what it has read, so that another thread can read on.
  absl::Status ReadBlocks() {
    MutexLock lock(mutex_);
    while (true) {
      while (unread_.empty() && reading_ != 0) returned_.Wait(mutex_);
      if (unread_.empty() || failed_ || block_bytes_ >= limits_.held_bytes) return absl::OkStatus();
      SortInput input = std::move(unread_.front());
      unread_.pop_front();
      ++reading_;
      lock.Unlock();
      const bool sorted = input.sorted;
      const auto batches = CatchExceptions("the lake's reader", [&] { return ReadSome(input); });
      lock.Lock();
      if (input.rows) unread_.push_front(std::move(input));
      --reading_;
      failed_ |= !batches.ok();
      returned_.NotifyAll();
      lock.Unlock();
      HEADRACE_RETURN_IF_ERROR(batches.status());
      absl::Status status = AddBlocks(*batches, sorted);
      lock.Lock();
      failed_ |= !status.ok();
      HEADRACE_RETURN_IF_ERROR(status);
    }
  }

  // Leaves `input.rows` empty at its end.
  absl::StatusOr<std::vector<BatchPtr>> ReadSome(SortInput& input) const {
    std::vector<BatchPtr> batches;
    for (int64_t bytes = 0; input.rows && bytes < std::min(limits_.cut_bytes, kMaxBlockBytes);) {
      if (job_.stop.stop_requested()) return StoppedError();
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr batch, input.rows());
      if (!batch) {
        input.rows = nullptr;
        break;
      }
      bytes += BytesOf(*batch);
      batches.push_back(std::move(batch));
    }
    return batches;
  }

  absl::Status AddBlocks(const std::vector<BatchPtr>& batches, bool sorted) {
    for (size_t i = 0; i < batches.size(); i += sorted ? 1 : batches.size()) {
      HEADRACE_ASSIGN_OR_RETURN(
          auto block, sorted ? Block::OfSorted(batches[i], job_.key) : Block::Sort(batches, job_.key));
      const MutexLock lock(mutex_);
      block_bytes_ += block->bytes;
      blocks_.push_back(std::move(block));
    }
    return absl::OkStatus();
  }

  // Takes the blocks, and the first `count` runs.
  Merger TakeMerger(size_t count) {
    std::vector<BatchSource> sources;
    for (; count > 0; --count, runs_.pop_front()) {
      spilled_runs_ -= runs_.front().spilled ? 1 : 0;
      sources.push_back(std::move(runs_.front().rows));
    }
    block_bytes_ = 0;
    return {job_.key, std::exchange(blocks_, {}), std::move(sources)};
  }

  absl::Status Spill(size_t count) {
    if (count == 0 && blocks_.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const std::string folder, job_.spill_folder());
    HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<SpilledRun> run, SpilledRun::Create(folder));
    const auto make = [&](const MergedParts& merged) -> absl::StatusOr<Merger::InTurn> {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, GatherRows(merged.batches, merged.picks));
      return [&, rows] {
        const int64_t step = std::max<int64_t>(
            rows->num_rows() * limits_.batch_bytes / (arrow::util::TotalBufferSize(*rows) + 1), 1);
        for (int64_t row = 0; row < rows->num_rows(); row += step)
          HEADRACE_RETURN_IF_ERROR(run->Append(*rows->Slice(row, step)));
        return absl::OkStatus();
      };
    };
    HEADRACE_RETURN_IF_ERROR(
        TakeMerger(count).Drain(kMaxSpilledBatchRows, limits_.cut_bytes, limits_.threads, job_.stop, make));
    spilled_bytes_ += run->bytes();
    ++spilled_runs_;
    // Reading the run takes three times a batch: the batch, its keys, and what is left of the batch before.
    runs_.push_back({[run] { return run->Next(); }, 3 * std::max(run->largest_batch(), limits_.batch_bytes),
                     run->bytes(), true});
    return absl::OkStatus();
  }

  // Merges the smallest runs into one, but no more of them than it takes for the rest to fit in memory.
  absl::Status MergeSmallestRuns() {
    std::ranges::sort(runs_, {}, &OpenRun::bytes);
    int64_t excess = 3 * limits_.batch_bytes - limits_.held_bytes;
    for (const OpenRun& run : runs_) excess += run.memory;
    size_t count = 0;
    while (count < runs_.size() && FitsTogether(count + 1) &&
           (count < 2 || excess > 0 || runs_.size() - count >= kMaxOpenRuns)) {
      excess -= runs_[count++].memory;
    }
    return Spill(count);
  }

  const SortJob& job_;
  const SortLimits limits_;
  std::deque<OpenRun> runs_;
  size_t spilled_runs_ = 0;
  uint64_t spilled_bytes_ = 0;

  Mutex mutex_;       // Guards the members below while ReadBlocks runs.
  CondVar returned_;  // An input is back in `unread_`, or has ended.
  std::deque<SortInput> unread_;
  int reading_ = 0;
  bool failed_ = false;
  std::vector<std::shared_ptr<const Block>> blocks_;
  int64_t block_bytes_ = 0;
};

}  // namespace

SortLimits SortLimits::For(size_t memory_bytes, int threads) {
  const auto memory = static_cast<int64_t>(std::clamp<size_t>(memory_bytes, kOneMiB, size_t{1} << 50));
  const int64_t most_threads = std::max<int64_t>(memory / (32 * kOneMiB), 1);
  SortLimits limits = {
      .threads = static_cast<int>(std::min<int64_t>(threads > 0 ? threads : CoreCount(), most_threads)),
      .held_bytes = memory / 4 * 3};
  // A thread holds its rows, a copy of them in order, and that order.
  limits.cut_bytes = std::min(memory / 4 / (3 * limits.threads), 128 * kOneMiB);
  limits.batch_bytes = std::min(memory / 256, 4 * kOneMiB);
  return limits;
}

SortLimits SortLimits::ForWidth(int leaves) const {
  const int64_t batch = BatchBytesFor(leaves, batch_bytes, held_bytes / 48);
  if (batch == batch_bytes) return *this;
  // A merge of four runs holds twelve batches, and a thread three cuts.
  const int64_t cut = std::max(cut_bytes, 3 * batch);
  return {.threads = cut > cut_bytes ? 1 : threads,
          .held_bytes = std::max(held_bytes, 12 * batch),
          .cut_bytes = cut,
          .batch_bytes = batch};
}

absl::StatusOr<SortedRows> SortRows(const SortJob& job, std::vector<SortInput> inputs) {
  return ExternalSort(job).Run(std::move(inputs));
}

}  // namespace headrace::lake
