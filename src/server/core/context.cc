#include "server/core/context.h"

#include <algorithm>

#include "base/status.h"
#include "ingest/limits.h"
#include "wire/logger.h"

namespace headrace::server {
namespace {

constexpr size_t kMaxIdleBufferBytes = size_t{64} << 20;
constexpr size_t kMinSharedBytes = size_t{8} << 10;
constexpr size_t kManyRanges = 256;
constexpr size_t kShortRangeBytes = 2048;

}  // namespace

void Context::Mailbox::Post(std::function<void()> work, absl::Duration delay) const {
  // The executor is stopped before the context goes.
  auto locked_work = [&context = *context, work = std::move(work)] {
    const Lock lock(context);
    work();
  };
  executor->Post(std::move(locked_work), delay);
}

Context::Context(std::shared_ptr<Sink> target, Capabilities declared, ServerOptions checked,
                 const MemoryPlan& plan)
    : sink(std::move(target)),
      capabilities(declared),
      options(std::move(checked)),
      sink_budget(std::make_shared<Budget>(plan.sink_bytes)),
      buffers(std::make_shared<BufferPool>(options.allocator,
                                           std::min(kMaxIdleBufferBytes, plan.credit_bytes / 2))),
      mailbox{std::make_shared<Executor>("hr-server"), this},
      ledger(plan) {
  watchdog.Mark();
  tasks.Start(options.scan_threads);
}

void Context::ShutDown() {
  mailbox.executor->Stop();
  tasks.Join();
  sink.reset();
}

void Context::Log(LogLevel level, std::string_view message) const { wire::Log(options.log, level, message); }

absl::StatusOr<Chunk> Context::ShareOrCopy(const Chunk& chunk) const {
  const size_t bytes = chunk.rows == 0 ? 0 : chunk.size();
  if (bytes == 0) return Chunk{.rows = chunk.rows, .ranges = {{}}};
  const bool is_one_aligned_range =
      chunk.ranges.size() == 1 &&
      reinterpret_cast<uintptr_t>(chunk.ranges[0].data()) % ingest::kChunkAlignment == 0;
  // Each range keeps objects alive that no budget counts. In a chunk of a wide table they outweigh its bytes.
  const bool has_short_ranges =
      chunk.ranges.size() > kManyRanges && bytes / chunk.ranges.size() < kShortRangeBytes;
  if (chunk.owner != nullptr && bytes >= kMinSharedBytes && !has_short_ranges &&
      (is_one_aligned_range || capabilities.scattered_chunks)) {
    // The server drops chunks under its lock, where the owner's destructor, which is the host's code, must
    // not run.
    auto drop_later = [executor = mailbox.executor, owner = chunk.owner](const void*) mutable {
      executor->Post([owner = std::move(owner)] {});
    };
    return Chunk{
        .rows = chunk.rows, .ranges = chunk.ranges, .owner = {chunk.owner.get(), std::move(drop_later)}};
  }
  return CatchExceptions("allocating memory for a chunk", [&]() -> absl::StatusOr<Chunk> {
    const std::shared_ptr<char> copy = buffers->Allocate(bytes);
    char* end = copy.get();
    for (const std::string_view range : chunk.ranges) end = std::ranges::copy(range, end).out;
    return Chunk{.rows = chunk.rows, .ranges = {{copy.get(), bytes}}, .owner = copy};
  });
}

void Context::Unlock() {
  // Those that still lack memory ask again in the same order, so each gets its turn at the front.
  while (std::exchange(returns_offered_, ledger.returns()) != ledger.returns()) {
    for (const auto& retry : std::exchange(waiting_for_memory_, {})) retry();
  }
  stats.memory_peak = std::max({stats.memory_peak, ledger.peak(), ledger.used() + sink_budget->used()});
  const std::vector<std::function<void()>> calls = std::exchange(after_unlock_, {});
  mutex_.Unlock();
  for (const auto& call : calls) IgnoreExceptions(call);
}

void Context::RunJob(std::function<void()> job, TaskPool::Pace pace) {
  BeginWork();
  auto locked_job = [this, job = std::move(job)] {
    const Lock lock(*this);
    job();
    EndWork();
  };
  tasks.Post(std::move(locked_job), pace);
}

void Context::RequestStop(std::stop_source source) const {
  mailbox.executor->Post([source = std::move(source)]() mutable { source.request_stop(); });
}

void Context::EndWork() {
  if (--work_ == 0) NoteChange();
}

bool Context::Await(absl::Duration timeout, const std::function<bool()>& done) {
  Unlocked([] {});  // What is due on unlocking must not wait for the end of this wait.
  return changed_.WaitFor(mutex_, timeout, std::cref(done));
}

void Context::NoteOutcome(const std::string& table, const std::string& label, const absl::Status& outcome) {
  if (outcome.ok()) {
    if (failures_.used() > 0) failures_.Erase({table, label});
    return;
  }
  failures_.Put({table, label}, Shortened(outcome), /*weight=*/1);
}

absl::Status Context::FailureOf(const std::string& table, const std::string& label) {
  return failures_.Find({table, label}).value_or(absl::OkStatus());
}

}  // namespace headrace::server
