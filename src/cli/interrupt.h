// Ctrl-C and SIGTERM as a stop token.
#pragma once

#include <stop_token>
#include <thread>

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

}  // namespace headrace::cli
