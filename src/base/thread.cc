#include "base/thread.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "base/clock.h"
#include "base/status.h"

namespace headrace {
namespace {

// Blocks asynchronous signals on this thread until the result is destroyed. A new thread inherits the mask.
// If it blocked them itself, it could take a signal just before.
auto BlockSignals() {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (int synchronous : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF}) {
    sigdelset(&blocked, synchronous);
  }
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  return absl::Cleanup([previous] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); });
}

void NameThisThread(const std::string& name) {
  pthread_setname_np(pthread_self(), name.substr(0, 15).c_str());
}

}  // namespace

std::thread StartThread(const std::string& name, std::function<void()> body) {
  const auto restore_signals = BlockSignals();
  return std::thread([name, body = std::move(body)] {
    NameThisThread(name);
    body();
  });
}

std::jthread StartStoppableThread(const std::string& name, std::function<void(std::stop_token)> body) {
  const auto restore_signals = BlockSignals();
  return std::jthread([name, body = std::move(body)](const std::stop_token& stop) {
    NameThisThread(name);
    body(stop);
  });
}

std::jthread StartTimer(const std::string& name, absl::Duration period, std::function<void()> tick) {
  return StartStoppableThread(name, [period, tick = std::move(tick)](const std::stop_token& stop) {
    while (Sleep(period, stop)) tick();
  });
}

absl::Status RunOnThreads(const std::string& name, int threads,
                          const std::function<absl::Status(int)>& work) {
  std::vector<absl::Status> results(std::max(threads, 1));
  const auto run = [&](int number) {
    results[number] = CatchExceptions("a worker thread", [&] { return work(number); });
  };
  std::vector<std::thread> others;
  others.reserve(results.size());
  IgnoreExceptions([&] {
    for (int i = 1; i < threads; ++i) {
      others.push_back(StartThread(name + "-" + std::to_string(i), [&run, i] { run(i); }));
    }
  });
  run(0);
  for (std::thread& thread : others) thread.join();
  absl::Status first_error;
  for (const absl::Status& result : results) first_error.Update(result);
  return first_error;
}

absl::Status ParallelFor(size_t count, int threads, const std::function<absl::Status(size_t)>& work) {
  std::atomic<size_t> next = 0;
  return RunOnThreads("hr-work", static_cast<int>(std::min<size_t>(count, threads)), [&](int) {
    absl::Status status = CatchExceptions("a parallel task", [&] {
      for (size_t i = next++; i < count; i = next++) HEADRACE_RETURN_IF_ERROR(work(i));
      return absl::OkStatus();
    });
    if (!status.ok()) next = count;
    return status;
  });
}

int CoreCount() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace headrace
