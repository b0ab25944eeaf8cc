#include "cli/interrupt.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"
#include "cli/command.h"
#include "cli/log.h"

namespace headrace::cli {
namespace {

// A handler may do little more than set these; the stop's callbacks run on the watcher.
sem_t signalled;
std::atomic<bool> was_signalled;
sem_t hung_up;

void RestoreSignals() {
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
}

void OnSignal(int /*signal*/) {
  RestoreSignals();
  was_signalled = true;
  sem_post(&signalled);
}

}  // namespace

Interrupt::Interrupt() {
  was_signalled = false;
  sem_init(&signalled, 0, 0);
  watcher_ = StartThread("headrace-signal", [this] {
    while (sem_wait(&signalled) != 0) {
    }
    stop_.request_stop();
  });
  std::signal(SIGINT, OnSignal);
  std::signal(SIGTERM, OnSignal);
}

Interrupt::~Interrupt() {
  OnSignal(0);
  Wait();
}

void Interrupt::CatchUp() {
  if (was_signalled) stop_.request_stop();
}

void Interrupt::Wait() {
  if (watcher_.joinable()) watcher_.join();
}

void CatchHangups() {
  sem_init(&hung_up, 0, 0);
  std::signal(SIGHUP, [](int /*signal*/) { sem_post(&hung_up); });
}

std::jthread OnHangup(std::function<void()> reload) {
  return StartStoppableThread("headrace-reload", [reload = std::move(reload)](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [] { sem_post(&hung_up); });
    while (!stop.stop_requested()) {
      if (sem_wait(&hung_up) == 0 && !stop.stop_requested()) reload();
    }
  });
}

void ExitIfStuck(absl::Status status, absl::Duration timeout) {
  StartThread("headrace-exit", [status = std::move(status), timeout] {
    Sleep(timeout);
    if (!status.ok()) Log(LogLevel::kError, MessageOf(status));
    Log(LogLevel::kWarning, "exiting without waiting for the storage or the database to answer");
    std::_Exit(ExitCode(status));
  }).detach();
}

}  // namespace headrace::cli
