#include "lake/sort/merger.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"

namespace headrace::lake {
namespace {

// The first row from `begin` to `end` whose key is above `key`, or with `or_equal` not below it.
uint32_t FirstAbove(const Keys& keys, uint32_t begin, uint32_t end, std::string_view key,
                    bool or_equal = false) {
  const auto is_before = [&](uint32_t row) { return or_equal ? keys[row] < key : keys[row] <= key; };
  const auto rows = std::views::iota(begin, end);
  return begin + static_cast<uint32_t>(std::ranges::partition_point(rows, is_before) - rows.begin());
}

std::string_view LastKeyOf(const Block& block) { return block.keys[block.keys.size() - 1]; }

}  // namespace

Merger::Merger(std::vector<KeyPart> key, const std::vector<std::shared_ptr<const Block>>& blocks,
               std::vector<BatchSource> runs)
    : key_(std::move(key)) {
  for (const auto& block : blocks) parts_.push_back({block, 0, block->keys.size()});
  for (BatchSource& run : runs) runs_.push_back({std::move(run)});
}

absl::StatusOr<std::shared_ptr<const Block>> Merger::ReadBlock(const Run& run) const {
  HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, run.rest());
  if (!rows) return nullptr;
  HEADRACE_ASSIGN_OR_RETURN(auto block, Block::OfSorted(std::move(rows), key_));
  if (run.last && block->keys[0] < LastKeyOf(*run.last)) return OutOfOrderError();
  return block;
}

void Merger::AddBlock(Run& run, std::shared_ptr<const Block> block) {
  if (!block) {
    run.rest = nullptr;
    return;
  }
  parts_.push_back({block, 0, block->keys.size()});
  run.before = run.last.get();
  run.last = std::move(block);
}

Merger::Ends Merger::EndsUpTo(const Run& run) const {
  Ends ends;
  ends.reserve(parts_.size());
  for (const BlockPart& part : parts_)
    ends.push_back(FirstAbove(part.block->keys, part.begin, part.end, LastKeyOf(*run.last)));
  return ends;
}

bool Merger::Exceeds(const Ends& ends, int64_t max_rows, int64_t max_bytes) const {
  int64_t rows = 0;
  int64_t bytes = 0;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const int64_t count = ends[i] - parts_[i].begin;
    rows += count;
    bytes += count * parts_[i].block->bytes / parts_[i].end;
  }
  return rows > max_rows || bytes > max_bytes;
}

std::vector<Merger::Run*> Merger::RunsToRead(int64_t max_rows, int64_t max_bytes) {
  std::erase_if(runs_, [](const Run& run) { return !run.rest; });
  std::vector<Run*> wanted;
  for (Run& run : runs_) {
    if (!run.last) wanted.push_back(&run);
  }
  if (!wanted.empty()) return wanted;
  std::ranges::sort(runs_, {}, [](const Run& run) { return LastKeyOf(*run.last); });
  const auto end = std::ranges::partition_point(
      runs_, [&](const Run& run) { return !Exceeds(EndsUpTo(run), max_rows - 1, max_bytes); });
  for (Run& run : std::span(runs_.begin(), end)) {
    // Only the lowest run must be read. The others are read ahead to keep threads busy, but to bound memory
    // only while they have fewer than two blocks in it.
    const auto is_before = [&](const BlockPart& part) { return part.block.get() == run.before; };
    if (wanted.empty() || std::ranges::none_of(parts_, is_before)) wanted.push_back(&run);
  }
  return wanted;
}

std::vector<BlockPart> Merger::Cut(int64_t max_rows, int64_t max_bytes) {
  Ends chosen;
  if (runs_.empty()) {
    for (const BlockPart& part : parts_) chosen.push_back(part.end);
  } else {
    chosen = EndsUpTo(runs_[0]);
  }
  if (Exceeds(chosen, max_rows, max_bytes)) {
    // A binary search in all the parts at once. `low` is a cut that fits, and `chosen` one that does not.
    Ends begins;
    for (const BlockPart& part : parts_) begins.push_back(part.begin);
    Ends low = begins;
    Ends high = chosen;
    Ends tried(parts_.size());
    while (low != high) {
      const size_t widest = std::ranges::max(std::views::iota(size_t{0}, parts_.size()), {},
                                             [&](size_t i) { return high[i] - low[i]; });
      const std::string_view pivot =
          parts_[widest].block->keys[low[widest] + (high[widest] - low[widest]) / 2];
      for (size_t i = 0; i < parts_.size(); ++i)
        tried[i] = FirstAbove(parts_[i].block->keys, low[i], high[i], pivot);
      if (!Exceeds(tried, max_rows, max_bytes)) {
        low = tried;
        continue;
      }
      chosen = tried;
      for (size_t i = 0; i < parts_.size(); ++i)
        high[i] = FirstAbove(parts_[i].block->keys, low[i], tried[i], pivot, true);
    }
    if (low != begins)
      chosen = low;  // If even the rows of the lowest key exceed the limits, take them anyway.
  }
  std::vector<BlockPart> cut;
  for (size_t i = 0; i < parts_.size(); ++i) {
    BlockPart& part = parts_[i];
    if (chosen[i] > part.begin) cut.push_back({part.block, std::exchange(part.begin, chosen[i]), chosen[i]});
  }
  std::erase_if(parts_, [](const BlockPart& part) { return part.begin == part.end; });
  return cut;
}

absl::StatusOr<BatchPtr> Merger::Next(int64_t max_rows, int64_t max_bytes) {
  for (std::vector<Run*> wanted; !(wanted = RunsToRead(max_rows, max_bytes)).empty();) {
    for (Run* run : wanted) {
      HEADRACE_ASSIGN_OR_RETURN(auto block, ReadBlock(*run));
      AddBlock(*run, std::move(block));
    }
  }
  const std::vector<BlockPart> cut = Cut(max_rows, max_bytes);
  if (cut.empty()) return nullptr;
  const MergedParts merged(cut);
  return GatherRows(merged.batches, merged.picks);
}

absl::Status Merger::Drain(int64_t max_rows, int64_t max_bytes, int threads, const std::stop_token& stop,
                           const std::function<absl::StatusOr<InTurn>(const MergedParts&)>& make) {
  Mutex mutex;  // Guards this object and the variables below. Reading, `make` and `finish` run without it.
  CondVar changed;
  std::vector<Run*> wanted;
  int reading = 0;  // Threads that are reading a run.
  uint64_t cuts = 0;
  uint64_t turn = 0;  // The cut whose `finish` comes next.
  absl::Status failure;
  const auto work = [&]() -> absl::Status {
    MutexLock lock(mutex);
    while (!stop.stop_requested()) {
      while (wanted.empty() && reading != 0 && failure.ok()) changed.Wait(mutex);
      HEADRACE_RETURN_IF_ERROR(failure);
      if (wanted.empty()) wanted = RunsToRead(max_rows, max_bytes);
      if (!wanted.empty()) {
        Run& run = *wanted.back();
        wanted.pop_back();
        ++reading;
        lock.Unlock();
        HEADRACE_ASSIGN_OR_RETURN(auto block, ReadBlock(run));
        lock.Lock();
        AddBlock(run, std::move(block));
        if (--reading == 0) changed.NotifyAll();
        continue;
      }
      std::vector<BlockPart> cut = Cut(max_rows, max_bytes);
      if (cut.empty()) return absl::OkStatus();
      const uint64_t number = cuts++;
      lock.Unlock();
      HEADRACE_ASSIGN_OR_RETURN(const InTurn finish, make(MergedParts(cut)));
      cut.clear();
      lock.Lock();
      while (turn != number && failure.ok()) changed.Wait(mutex);
      HEADRACE_RETURN_IF_ERROR(failure);
      lock.Unlock();
      HEADRACE_RETURN_IF_ERROR(finish());
      lock.Lock();
      ++turn;
      changed.NotifyAll();
    }
    return StoppedError();
  };
  return RunOnThreads("hr-sort", threads, [&](int) {
    absl::Status status = CatchExceptions("the lake's merge", work);
    const MutexLock lock(mutex);
    failure.Update(status);
    changed.NotifyAll();
    return status;
  });
}

absl::Status StoppedError() { return absl::CancelledError("stopped before it was done"); }

}  // namespace headrace::lake
