// Ctrl-C and SIGTERM as a stop token, and SIGHUP as a call.
#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace headrace::cli {

// While one exists, the first SIGINT or SIGTERM requests the stop, and a second ends the process at once.
// There may be only one at a time.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  std::stop_token token() const { return stop_.get_token(); }

  // Makes the token show a signal that has already come, which otherwise takes a moment. Thread-safe.
  void CatchUp();

  // Returns once a signal has come.
  void Wait();

 private:
  std::stop_source stop_;
  std::thread watcher_;
};

// From now on SIGHUP does not end the process. It waits for OnHangup.
void CatchHangups();
// Calls `reload` after each SIGHUP, on a thread that lasts as long as the result. There may be only one.
std::jthread OnHangup(std::function<void()> reload);

// Ends the process after `timeout`, with the exit code for `status`, unless it has ended by then. Call it
// once the command's outcome is known. A thread may be stuck in a call to storage that has stalled, and
// joining it could take many minutes. Nothing is lost, since a lake survives a crash at any moment.
void ExitIfStuck(absl::Status status, absl::Duration timeout = absl::Seconds(5));

}  // namespace headrace::cli
